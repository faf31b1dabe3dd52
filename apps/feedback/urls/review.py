from django.urls import path

from apps.feedback.views import queues, review

QUEUE = "review/queues/<uuid:queue_id>/"

pages = [
    path("review/mine/", review.mine, name="mine"),
    path("review/mine/new/", review.rate, name="rate"),
    path("review/mine/<uuid:rating_id>/", review.rating_page, name="rating"),
    path(f"{QUEUE}start/", review.start, name="start"),
    path("review/queues/", queues.queue_list, name="queues"),
    path("review/queues/new/", queues.edit_queue, name="new_queue"),
    path("review/queues/add/", queues.send, name="send"),
    path(QUEUE, queues.queue_detail, name="queue"),
    path(f"{QUEUE}edit/", queues.edit_queue, name="edit_queue"),
    path(f"{QUEUE}stop/", queues.stop_sampling, name="stop_sampling"),
    path(f"{QUEUE}archive/", queues.archive, name="archive_queue"),
]
