import apps.core.fields
import apps.core.ids
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        ('accounts', '0001_initial'),
        ('benchmarks', '0001_initial'),
        ('datasets', '0001_initial'),
        ('grading', '0001_initial'),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name='Attempt',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('task_number', models.PositiveIntegerField()),
                ('cell_number', models.PositiveSmallIntegerField()),
                ('lease_id', models.BigIntegerField(null=True)),
                ('is_parked', models.BooleanField(db_default=False)),
                ('crashes', models.PositiveSmallIntegerField(db_default=0)),
                ('outcome', models.CharField(choices=[('not_run', 'Not run'), ('agent_error', 'Agent error'), ('failed', 'Failed'), ('judge_error', 'Judge error'), ('passed', 'Passed')], db_default='not_run', max_length=12)),
                ('is_outage', models.BooleanField(db_default=False)),
                ('score', models.FloatField(null=True)),
                ('answer', models.TextField(null=True)),
                ('tool_calls', models.JSONField(null=True)),
                ('output_files', models.JSONField(null=True)),
                ('trace_id', models.UUIDField(null=True)),
                ('error', models.TextField(db_default='')),
                ('seconds', models.FloatField(null=True)),
                ('session_id', models.UUIDField(null=True)),
                ('cost', apps.core.fields.Exact(null=True)),
                ('earlier_cost', apps.core.fields.Exact(null=True)),
                ('judge_cost', apps.core.fields.Exact(null=True)),
                ('unpriced_calls', models.PositiveIntegerField(db_default=0)),
                ('revision', models.ForeignKey(on_delete=django.db.models.deletion.RESTRICT, related_name='attempts', to='datasets.revision')),
            ],
        ),
        migrations.CreateModel(
            name='Grade',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('grading_pass', models.PositiveSmallIntegerField(null=True)),
                ('score', models.FloatField(null=True)),
                ('passed', models.BooleanField(null=True)),
                ('reason', models.TextField()),
                ('session_id', models.UUIDField(null=True)),
                ('attempt', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='grades', to='runs.attempt')),
                ('criterion', models.ForeignKey(db_constraint=False, db_index=False, on_delete=django.db.models.deletion.DO_NOTHING, related_name='+', to='grading.criterionrevision')),
            ],
        ),
        migrations.CreateModel(
            name='Run',
            fields=[
                ('id', models.UUIDField(default=apps.core.ids.new_id, editable=False, primary_key=True, serialize=False)),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('number', models.PositiveIntegerField()),
                ('axis', models.CharField(choices=[('model', 'Model'), ('agent', 'Agent'), ('skill_version', 'Skill version')], max_length=20)),
                ('axis_values', models.JSONField()),
                ('judge_model', models.CharField(blank=True, max_length=300)),
                ('criteria', models.JSONField(default=list)),
                ('threshold', models.FloatField(null=True)),
                ('repeats', models.PositiveSmallIntegerField()),
                ('concurrency', models.PositiveIntegerField()),
                ('timeout', models.FloatField()),
                ('seed', models.BigIntegerField()),
                ('task_count', models.PositiveIntegerField()),
                ('tasks_without_criteria', models.PositiveIntegerField()),
                ('unsaved_changes_left_out', models.BooleanField()),
                ('max_output_tokens', models.PositiveIntegerField(default=4096)),
                ('is_sequential', models.BooleanField(default=False)),
                ('fail_on_regression', models.BooleanField(default=False)),
                ('max_cost', apps.core.fields.Exact(null=True)),
                ('stop_when_decided', models.BooleanField(default=False)),
                ('decided_at_attempt', models.BigIntegerField(null=True)),
                ('criteria_versions', models.JSONField(default=dict)),
                ('status', models.CharField(choices=[('PENDING', 'Pending'), ('RUNNING', 'Running'), ('EVALUATING', 'Evaluating'), ('COMPLETED', 'Completed'), ('FAILED', 'Failed'), ('STOPPED', 'Stopped')], default='PENDING', max_length=12)),
                ('stop_reason', models.CharField(blank=True, choices=[('user', 'User'), ('spend_cap', 'Spend Cap'), ('decided', 'Decided')], max_length=12)),
                ('stop_note', models.TextField(blank=True)),
                ('error', models.TextField(blank=True)),
                ('grading_pass', models.PositiveSmallIntegerField(default=1)),
                ('answered', models.PositiveIntegerField(default=0)),
                ('done', models.PositiveIntegerField(default=0)),
                ('started_at', models.DateTimeField(null=True)),
                ('finished_at', models.DateTimeField(null=True)),
                ('parked', models.PositiveIntegerField(default=0)),
                ('parked_for', models.CharField(blank=True, choices=[('user', 'User'), ('spend_cap', 'Spend Cap'), ('decided', 'Decided')], max_length=12)),
                ('resumed_at', models.DateTimeField(null=True)),
                ('overruled_at', models.DateTimeField(null=True)),
                ('seconds_before', models.FloatField(default=0)),
                ('done_before', models.PositiveIntegerField(default=0)),
                ('awaits_spans', models.BooleanField(default=False)),
                ('summary', models.JSONField(null=True)),
                ('summary_expires_at', models.DateTimeField(null=True)),
                ('baseline_run', models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='+', to='runs.run')),
                ('benchmark', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='runs', to='benchmarks.benchmark')),
                ('started_by', models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='+', to=settings.AUTH_USER_MODEL)),
                ('versions', models.ManyToManyField(related_name='runs', to='datasets.version')),
                ('workspace', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='+', to='accounts.workspace')),
            ],
        ),
        migrations.CreateModel(
            name='Lease',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('slots', models.PositiveIntegerField()),
                ('expires_at', models.DateTimeField()),
                ('batches_written', models.PositiveIntegerField(default=0)),
                ('run', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='leases', to='runs.run')),
            ],
        ),
        migrations.CreateModel(
            name='GradingPass',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('number', models.PositiveSmallIntegerField()),
                ('judge_model', models.CharField(blank=True, max_length=300)),
                ('criteria_versions', models.JSONField()),
                ('summary', models.JSONField()),
                ('replaced_at', models.DateTimeField(auto_now_add=True)),
                ('run', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='earlier_passes', to='runs.run')),
            ],
        ),
        migrations.CreateModel(
            name='Cell',
            fields=[
                ('id', models.UUIDField(default=apps.core.ids.new_id, primary_key=True, serialize=False)),
                ('number', models.PositiveSmallIntegerField()),
                ('run', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='cells', to='runs.run')),
            ],
            options={
                'ordering': ('number',),
            },
        ),
        migrations.AddField(
            model_name='attempt',
            name='run',
            field=models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='attempts', to='runs.run'),
        ),
        migrations.CreateModel(
            name='Overrule',
            fields=[
                ('grade', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, primary_key=True, related_name='overrule', serialize=False, to='runs.grade')),
                ('reason', models.TextField()),
                ('created_at', models.DateTimeField(auto_now=True)),
                ('original_score', models.FloatField(null=True)),
                ('original_passed', models.BooleanField(null=True)),
                ('author', models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='+', to=settings.AUTH_USER_MODEL)),
                ('run', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='overrules', to='runs.run')),
            ],
        ),
        migrations.AddConstraint(
            model_name='grade',
            constraint=models.UniqueConstraint(fields=('attempt', 'grading_pass', 'criterion'), name='grade_unique'),
        ),
        migrations.AddIndex(
            model_name='run',
            index=models.Index(condition=models.Q(('finished_at', None)), fields=['created_at'], name='run_active'),
        ),
        migrations.AddIndex(
            model_name='run',
            index=models.Index(condition=models.Q(('awaits_spans', True)), fields=['finished_at'], name='run_late'),
        ),
        migrations.AddConstraint(
            model_name='run',
            constraint=models.UniqueConstraint(fields=('benchmark', 'number'), name='run_number_unique'),
        ),
        migrations.AddConstraint(
            model_name='cell',
            constraint=models.UniqueConstraint(fields=('run', 'number'), name='cell_unique'),
        ),
        migrations.AddIndex(
            model_name='attempt',
            index=models.Index(condition=models.Q(('outcome', 'not_run')), fields=['run', 'id'], name='attempt_waiting'),
        ),
        migrations.AddConstraint(
            model_name='attempt',
            constraint=models.UniqueConstraint(fields=('run', 'task_number', 'cell_number'), name='attempt_unique'),
        ),
    ]
