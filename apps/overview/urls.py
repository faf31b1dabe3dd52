from django.urls import path

from apps.overview.views import agents, data, home

app_name = "overview"
urlpatterns = [
    path("", home.home, name="home"),
    path("agents/", agents.agent_list, name="agents"),
    path("agents/<uuid:agent_id>/", agents.agent_detail, name="agent"),
    path("settings/prices/", data.prices, name="prices"),
    path("settings/prices/<uuid:price_id>/delete/", data.delete_price, name="delete_price"),
    path("settings/tracing/erase/", data.erase, name="erase"),
]
