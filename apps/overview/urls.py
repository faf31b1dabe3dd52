from django.urls import path

from apps.overview.views import (
    agents,
    data,
    home,
    sample,
    skills,
    status,
    workflow_filing,
    workflows,
)

SKILL = "skills/<uuid:skill_id>/"
VERSION = f"{SKILL}versions/<int:number>/"
WORKFLOW = "workflows/<uuid:workflow_id>/"
SUGGESTIONS = "workflows/suggestions/"

app_name = "overview"
urlpatterns = [
    path("", home.home, name="home"),
    path("workflows/", workflows.taxonomy_tab, name="workflows"),
    path("workflows/export/", workflows.export, name="export_workflows"),
    path("workflows/filing/", workflows.filing_status, name="filing"),
    path("workflows/filing/steer/", workflows.steer_filing, name="steer_filing"),
    path("workflows/new/", workflows.describe, name="new_workflow"),
    path(WORKFLOW, workflows.detail, name="workflow"),
    path(f"{WORKFLOW}edit/", workflows.describe, name="edit_workflow"),
    path(f"{WORKFLOW}merge/", workflows.merge, name="merge_workflow"),
    path(f"{WORKFLOW}archive/", workflows.archive, name="archive_workflow"),
    path(f"{WORKFLOW}restore/", workflows.restore, name="restore_workflow"),
    path(f"{WORKFLOW}dataset/", workflows.build_dataset, name="build_dataset"),
    path(f"{WORKFLOW}check/<uuid:session_id>/", workflow_filing.check_match, name="check_match"),
    path(SUGGESTIONS, workflow_filing.suggestions_tab, name="workflow_suggestions"),
    path(f"{SUGGESTIONS}find/", workflow_filing.find_suggestions, name="find_suggestions"),
    path(
        f"{SUGGESTIONS}<uuid:suggestion_id>/",
        workflow_filing.answer_suggestion,
        name="answer_suggestion",
    ),
    path("workflows/unclassified/", workflow_filing.unclassified_tab, name="unclassified"),
    path("workflows/unclassified/move/", workflow_filing.move_chats, name="move_chats"),
    path("workflows/review/", workflow_filing.review_tab, name="workflow_review"),
    path("workflows/chats/<uuid:session_id>/", workflow_filing.file_chat, name="file_chat"),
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
    path("settings/sample/remove/", sample.remove, name="remove_sample"),
    path("settings/prices/", data.prices, name="prices"),
    path("settings/prices/<uuid:price_id>/delete/", data.delete_price, name="delete_price"),
    path("settings/tracing/erase/", data.erase, name="erase"),
    path("settings/status/", status.status_page, name="status"),
]
