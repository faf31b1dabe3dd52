from django.urls import path

from apps.overview.views import agents, data, home, skills

SKILL = "skills/<uuid:skill_id>/"
VERSION = f"{SKILL}versions/<int:number>/"

app_name = "overview"
urlpatterns = [
    path("", home.home, name="home"),
    path("agents/", agents.agent_list, name="agents"),
    path("agents/<uuid:agent_id>/", agents.agent_detail, name="agent"),
    path("agents/new/", agents.edit_agent, name="new_agent"),
    path("agents/<uuid:agent_id>/edit/", agents.edit_agent, name="edit_agent"),
    path("agents/<uuid:agent_id>/archive/", agents.archive_agent, name="archive_agent"),
    path("skills/", skills.skill_list, name="skills"),
    path("skills/new/", skills.new_skill, name="new_skill"),
    path(SKILL, skills.skill_detail, name="skill"),
    path(f"{SKILL}upload/", skills.upload_version, name="upload_skill"),
    path(f"{SKILL}archive/", skills.archive_skill, name="archive_skill"),
    path(VERSION, skills.version_detail, name="skill_version"),
    path(f"{VERSION}edit/", skills.edit_skill, name="edit_skill"),
    path(f"{VERSION}download/", skills.download_version, name="download_skill"),
    path("settings/prices/", data.prices, name="prices"),
    path("settings/prices/<uuid:price_id>/delete/", data.delete_price, name="delete_price"),
    path("settings/tracing/erase/", data.erase, name="erase"),
]
