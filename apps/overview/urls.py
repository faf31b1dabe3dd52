from django.urls import path

from apps.overview.views import data, home

app_name = "overview"
urlpatterns = [
    path("", home.home, name="home"),
    path("settings/prices/", data.prices, name="prices"),
    path("settings/prices/<uuid:price_id>/delete/", data.delete_price, name="delete_price"),
    path("settings/tracing/erase/", data.erase, name="erase"),
]
