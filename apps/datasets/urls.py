from django.urls import include, path

from apps.datasets.views import criteria, datasets, from_traces, imports, tasks, versions

importing = [
    path("import/", imports.choose_file, name="import"),
    path("import/<uuid:upload_id>/", imports.confirm_import, name="confirm_import"),
]
of_dataset = [
    path("", tasks.task_list, name="detail"),
    path("edit/", datasets.describe, name="edit"),
    path("archive/", datasets.archive, name="archive"),
    path("unarchive/", datasets.unarchive, name="unarchive"),
    path("duplicate/", datasets.duplicate, name="duplicate"),
    path("export/", datasets.export, name="export"),
    path("versions/", versions.versions, name="versions"),
    path("versions/<int:number>/restore/", versions.restore, name="restore"),
    path("changes/", versions.changes, name="review"),
    path("save/", versions.save, name="save"),
    path("discard/", versions.discard, name="discard"),
    path("tasks/edit/", tasks.bulk_edit, name="bulk_edit"),
    path("tasks/new/", tasks.add_task, name="add_task"),
    path("criteria/", criteria.criterion_list, name="criteria"),
    path("criteria/edit/", criteria.edit_criterion, name="edit_criterion"),
    path("criteria/remove/", criteria.remove_criterion, name="remove_criterion"),
    *importing,
]
of_task = [
    path("", tasks.task_detail, name="task"),
    path("edit/", tasks.edit_task, name="edit_task"),
    path("files/", tasks.change_files, name="change_files"),
    path("remove/", tasks.remove_task, name="remove_task"),
    path("criteria/edit/", criteria.edit_criterion, name="edit_task_criterion"),
    path("criteria/remove/", criteria.remove_criterion, name="remove_task_criterion"),
]

app_name = "datasets"
urlpatterns = [
    path("datasets/", datasets.dataset_list, name="list"),
    path("datasets/new/", datasets.describe, name="new"),
    path("files/<uuid:file_id>/", datasets.download_file, name="file"),
    path("datasets/from-traces/", from_traces.add_from_traces, name="from_traces"),
    path("datasets/", include(importing)),
    path("datasets/<uuid:dataset_id>/", include(of_dataset)),
    path("datasets/tasks/<uuid:task_id>/", include(of_task)),
]
