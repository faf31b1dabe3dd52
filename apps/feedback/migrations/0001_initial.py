import apps.core.ids
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        ('accounts', '0001_initial'),
        ('agents', '0001_initial'),
        ('datasets', '0001_initial'),
        ('grading', '0001_initial'),
        ('runs', '0001_initial'),
        ('traces', '0001_initial'),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name='Judgement',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('fingerprint', models.CharField(max_length=64)),
                ('name', models.CharField(max_length=100)),
                ('score', models.FloatField(null=True)),
                ('passed', models.BooleanField(null=True)),
                ('reason', models.TextField()),
                ('is_trial', models.BooleanField(db_default=False)),
                ('attempt', models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='runs.attempt')),
                ('turn', models.ForeignKey(db_constraint=False, null=True, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='traces.turn')),
            ],
            options={
                'abstract': False,
            },
        ),
        migrations.CreateModel(
            name='Queue',
            fields=[
                ('id', models.UUIDField(default=apps.core.ids.new_id, editable=False, primary_key=True, serialize=False)),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('name', models.CharField(max_length=100)),
                ('ratings_needed', models.PositiveSmallIntegerField(default=1)),
                ('trace_query', models.TextField(blank=True)),
                ('sample_percent', models.FloatField(null=True)),
                ('archived_at', models.DateTimeField(null=True)),
                ('dataset', models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='+', to='datasets.dataset')),
                ('workspace', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='+', to='accounts.workspace')),
            ],
            options={
                'verbose_name': 'review queue',
            },
        ),
        migrations.CreateModel(
            name='Item',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('is_random', models.BooleanField()),
                ('taken', models.PositiveSmallIntegerField(db_default=0)),
                ('rated', models.PositiveSmallIntegerField(db_default=0)),
                ('attempt', models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='runs.attempt')),
                ('turn', models.ForeignKey(db_constraint=False, null=True, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='traces.turn')),
                ('queue', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='items', to='feedback.queue')),
            ],
        ),
        migrations.CreateModel(
            name='Assignment',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('passed_item', models.BigIntegerField(default=0)),
                ('reviewer', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='+', to=settings.AUTH_USER_MODEL)),
                ('queue', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='assignments', to='feedback.queue')),
            ],
        ),
        migrations.CreateModel(
            name='Scorecard',
            fields=[
                ('id', models.UUIDField(default=apps.core.ids.new_id, editable=False, primary_key=True, serialize=False)),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('name', models.CharField(max_length=100)),
                ('description', models.TextField(blank=True)),
                ('is_active', models.BooleanField(default=True)),
                ('latest_version', models.PositiveIntegerField(default=0)),
                ('created_by', models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='+', to=settings.AUTH_USER_MODEL)),
                ('organization', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='scorecards', to='accounts.organization')),
                ('skills', models.ManyToManyField(related_name='scorecards', to='agents.skill')),
                ('workspace', models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='accounts.workspace')),
            ],
            options={
                'abstract': False,
            },
        ),
        migrations.AddField(
            model_name='queue',
            name='scorecard',
            field=models.ForeignKey(on_delete=django.db.models.deletion.RESTRICT, related_name='queues', to='feedback.scorecard'),
        ),
        migrations.CreateModel(
            name='Calibration',
            fields=[
                ('id', models.UUIDField(default=apps.core.ids.new_id, editable=False, primary_key=True, serialize=False)),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('question_key', models.CharField(max_length=20)),
                ('pass_from', models.FloatField(default=0.5)),
                ('definition', models.JSONField()),
                ('model', models.CharField(max_length=300)),
                ('fingerprint', models.CharField(max_length=64)),
                ('draft', models.JSONField(null=True)),
                ('tuned_at', models.DateTimeField(null=True)),
                ('library_criterion', models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='+', to='grading.librarycriterion')),
                ('workspace', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='+', to='accounts.workspace')),
                ('scorecard', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='calibrations', to='feedback.scorecard')),
            ],
            options={
                'verbose_name': 'judge',
            },
        ),
        migrations.CreateModel(
            name='ScorecardVersion',
            fields=[
                ('id', models.UUIDField(default=apps.core.ids.new_id, editable=False, primary_key=True, serialize=False)),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('number', models.PositiveIntegerField()),
                ('stored_questions', models.JSONField()),
                ('author', models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='+', to=settings.AUTH_USER_MODEL)),
                ('scorecard', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='versions', to='feedback.scorecard')),
            ],
        ),
        migrations.CreateModel(
            name='Rating',
            fields=[
                ('id', models.UUIDField(default=apps.core.ids.new_id, editable=False, primary_key=True, serialize=False)),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('state', models.CharField(choices=[('open', 'Open'), ('lapsed', 'Lapsed'), ('skipped', 'Skipped'), ('submitted', 'Submitted')], default='open', max_length=10)),
                ('touched_at', models.DateTimeField(auto_now=True)),
                ('draft', models.JSONField(null=True)),
                ('answers', models.JSONField(default=dict)),
                ('score', models.FloatField(null=True)),
                ('submitted_at', models.DateTimeField(null=True)),
                ('is_revised', models.BooleanField(default=False)),
                ('blind_answers', models.JSONField(null=True)),
                ('task_id', models.UUIDField(null=True)),
                ('is_random', models.BooleanField(default=False)),
                ('skill_version', models.TextField(blank=True)),
                ('answered_at', models.DateTimeField()),
                ('attempt', models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='runs.attempt')),
                ('item', models.ForeignKey(db_index=False, null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='ratings', to='feedback.item')),
                ('queue', models.ForeignKey(db_index=False, null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='ratings', to='feedback.queue')),
                ('reviewer', models.ForeignKey(db_index=False, null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='+', to=settings.AUTH_USER_MODEL)),
                ('turn', models.ForeignKey(db_constraint=False, null=True, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='traces.turn')),
                ('workspace', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='+', to='accounts.workspace')),
                ('scorecard', models.ForeignKey(on_delete=django.db.models.deletion.RESTRICT, related_name='ratings', to='feedback.scorecard')),
                ('version', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.RESTRICT, related_name='+', to='feedback.scorecardversion')),
            ],
        ),
        migrations.CreateModel(
            name='Tuning',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('fingerprint', models.CharField(max_length=64)),
                ('tuned_at', models.DateTimeField()),
                ('workspace', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='+', to='accounts.workspace')),
            ],
        ),
        migrations.CreateModel(
            name='Feedback',
            fields=[
                ('id', models.UUIDField(default=apps.core.ids.new_id, editable=False, primary_key=True, serialize=False)),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('about', models.CharField(choices=[('session', 'Session'), ('turn', 'Turn'), ('call', 'Call'), ('attempt', 'Attempt')], max_length=10)),
                ('trace_id', models.UUIDField(null=True)),
                ('span_id', models.BigIntegerField(null=True)),
                ('user_id', models.TextField(blank=True)),
                ('score', models.FloatField(null=True)),
                ('positive', models.BooleanField(null=True)),
                ('comment', models.TextField(blank=True)),
                ('updated_at', models.DateTimeField(auto_now=True)),
                ('attempt', models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='runs.attempt')),
                ('author', models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='+', to=settings.AUTH_USER_MODEL)),
                ('turn', models.ForeignKey(db_constraint=False, null=True, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='traces.turn')),
                ('workspace', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='+', to='accounts.workspace')),
            ],
            options={
                'indexes': [models.Index(fields=['workspace', 'created_at', 'id'], name='feedback_order'), models.Index(fields=['trace_id'], name='feedback_trace')],
            },
        ),
        migrations.AddIndex(
            model_name='item',
            index=models.Index(fields=['queue', 'id'], name='item_order'),
        ),
        migrations.AddIndex(
            model_name='item',
            index=models.Index(fields=['queue', 'taken', 'rated', 'id'], name='item_slots'),
        ),
        migrations.AddConstraint(
            model_name='assignment',
            constraint=models.UniqueConstraint(fields=('queue', 'reviewer'), name='assigned_once'),
        ),
        migrations.AddConstraint(
            model_name='scorecardversion',
            constraint=models.UniqueConstraint(fields=('scorecard', 'number'), name='scorecard_version'),
        ),
        migrations.AddIndex(
            model_name='rating',
            index=models.Index(fields=['queue', 'reviewer', 'created_at'], name='rating_history'),
        ),
        migrations.AddIndex(
            model_name='rating',
            index=models.Index(condition=models.Q(('state', 'submitted'), _negated=True), fields=['queue'], name='rating_open'),
        ),
        migrations.AddIndex(
            model_name='rating',
            index=models.Index(condition=models.Q(('state', 'submitted')), fields=['scorecard', 'workspace', 'submitted_at', 'id'], include=('touched_at', 'turn'), name='rating_newest'),
        ),
        migrations.AddConstraint(
            model_name='rating',
            constraint=models.UniqueConstraint(fields=('item', 'reviewer'), name='rated_once'),
        ),
    ]
