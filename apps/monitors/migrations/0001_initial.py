import apps.core.fields
import apps.core.ids
import apps.monitors.models
import django.contrib.postgres.fields
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        ('accounts', '0001_initial'),
        ('grading', '0001_initial'),
        ('traces', '0001_initial'),
        ('workflows', '0001_initial'),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name='Monitor',
            fields=[
                ('id', models.UUIDField(default=apps.core.ids.new_id, editable=False, primary_key=True, serialize=False)),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('name', models.CharField(max_length=200)),
                ('revision', models.PositiveIntegerField(default=1)),
                ('pass_mark', models.FloatField()),
                ('definitions', models.JSONField(default=list)),
                ('judge_model', models.CharField(blank=True, max_length=300)),
                ('daily_cap', apps.core.fields.Exact(null=True)),
                ('is_paused', models.BooleanField(default=False)),
                ('problem', models.TextField(blank=True)),
                ('retry_at', models.DateTimeField(null=True)),
                ('encrypted_webhook', models.TextField(blank=True)),
                ('emails', django.contrib.postgres.fields.ArrayField(base_field=models.EmailField(max_length=254), default=list, size=None)),
                ('archived_at', models.DateTimeField(null=True)),
                ('backfills', models.PositiveIntegerField(db_default=0)),
                ('created_by', models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='+', to=settings.AUTH_USER_MODEL)),
                ('workspace', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='+', to='accounts.workspace')),
            ],
            options={
                'abstract': False,
            },
        ),
        migrations.CreateModel(
            name='Watch',
            fields=[
                ('monitor', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, primary_key=True, related_name='watch', serialize=False, to='monitors.monitor')),
                ('grading', models.CharField(max_length=64)),
                ('state', models.JSONField()),
            ],
        ),
        migrations.CreateModel(
            name='Binding',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('weight', models.FloatField(default=1)),
                ('criterion', models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='bindings', to='grading.librarycriterion')),
                ('monitor', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='bindings', to='monitors.monitor')),
            ],
        ),
        migrations.CreateModel(
            name='Alert',
            fields=[
                ('id', models.UUIDField(default=apps.core.ids.new_id, editable=False, primary_key=True, serialize=False)),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('kind', models.CharField(choices=[('fell', 'Fell'), ('recovered', 'Recovered'), ('closed', 'Closed')], max_length=10)),
                ('baseline_rate', models.FloatField()),
                ('rate', models.FloatField()),
                ('sessions', models.PositiveIntegerField()),
                ('undelivered', django.contrib.postgres.fields.ArrayField(base_field=models.CharField(max_length=10), default=list, size=None)),
                ('tries', models.PositiveSmallIntegerField(default=0)),
                ('retry_at', models.DateTimeField(db_index=True, null=True)),
                ('problem', models.TextField(blank=True)),
                ('monitor', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='alerts', to='monitors.monitor')),
            ],
            options={
                'abstract': False,
            },
        ),
        migrations.CreateModel(
            name='Target',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('kind', models.CharField(choices=[('traces', 'All traces'), ('agent', 'Agent'), ('skill', 'Skill'), ('workflow', 'Workflow')], max_length=10)),
                ('given_id', models.TextField(blank=True)),
                ('name', models.TextField(blank=True)),
                ('sample_percent', models.FloatField()),
                ('environment', models.TextField(blank=True)),
                ('tag', models.TextField(blank=True)),
                ('monitor', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='targets', to='monitors.monitor')),
                ('workflow', models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='workflows.workflow')),
            ],
        ),
        migrations.CreateModel(
            name='Result',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('at', models.DateTimeField()),
                ('session_id', models.UUIDField()),
                ('is_backfill', models.BooleanField(db_default=False)),
                ('state', models.CharField(choices=[('waiting', 'Waiting'), ('passed', 'Passed'), ('failed', 'Failed'), ('error', 'Error'), ('skipped', 'Skipped')], db_default='waiting', max_length=10)),
                ('lease_id', models.UUIDField(null=True)),
                ('leased_until', models.DateTimeField(null=True)),
                ('tries', models.PositiveSmallIntegerField(db_default=0)),
                ('graded_at', models.DateTimeField(null=True)),
                ('revision', models.PositiveIntegerField(null=True)),
                ('score', models.FloatField(null=True)),
                ('grades', models.JSONField(null=True)),
                ('pattern', models.GeneratedField(db_persist=True, expression=apps.monitors.models.Pattern('grades'), output_field=models.BigIntegerField())),
                ('cost', apps.core.fields.Exact(null=True)),
                ('unpriced_calls', models.PositiveIntegerField(db_default=0)),
                ('kept', models.JSONField(null=True)),
                ('lacked_answer', models.BooleanField(db_default=False)),
                ('met_outage', models.BooleanField(db_default=False)),
                ('is_watched', models.BooleanField(db_default=False)),
                ('monitor', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='results', to='monitors.monitor')),
                ('turn', models.ForeignKey(db_constraint=False, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='traces.turn')),
            ],
            options={
                'indexes': [models.Index(fields=['monitor', 'at'], include=('state', 'cost', 'unpriced_calls', 'session_id', 'pattern', 'id'), name='result_time'), models.Index(fields=['monitor', 'state', 'at'], name='result_state'), models.Index(fields=['monitor', 'graded_at'], name='result_graded'), models.Index(condition=models.Q(('met_outage', True)), fields=['monitor'], name='result_outage'), models.Index(condition=models.Q(('state', 'waiting')), fields=['monitor', 'is_backfill', 'id'], name='result_waiting'), models.Index(condition=models.Q(('is_backfill', False), ('is_watched', False), ('state__in', ('passed', 'failed'))), fields=['monitor', 'graded_at'], name='result_unwatched')],
                'constraints': [models.UniqueConstraint(fields=('monitor', 'turn'), name='graded_once')],
            },
        ),
    ]
