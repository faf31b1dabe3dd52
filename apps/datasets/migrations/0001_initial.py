import apps.core.ids
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        ('accounts', '0001_initial'),
        ('workflows', '0001_initial'),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name='Dataset',
            fields=[
                ('id', models.UUIDField(default=apps.core.ids.new_id, editable=False, primary_key=True, serialize=False)),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('added', models.PositiveIntegerField(default=0)),
                ('changed', models.PositiveIntegerField(default=0)),
                ('removed', models.PositiveIntegerField(default=0)),
                ('name', models.CharField(max_length=200)),
                ('description', models.TextField(blank=True)),
                ('latest_version', models.PositiveIntegerField(default=0)),
                ('draft_criteria', models.JSONField(default=list)),
                ('last_position', models.PositiveIntegerField(default=0)),
                ('edits', models.PositiveBigIntegerField(default=0)),
                ('run_name', models.CharField(blank=True, max_length=200)),
                ('archived_at', models.DateTimeField(null=True)),
                ('owner', models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='+', to=settings.AUTH_USER_MODEL)),
                ('workflows', models.ManyToManyField(related_name='datasets', to='workflows.workflow')),
                ('workspace', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='+', to='accounts.workspace')),
            ],
            options={
                'abstract': False,
            },
        ),
        migrations.CreateModel(
            name='Revision',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('task_id', models.UUIDField()),
                ('position', models.PositiveIntegerField()),
                ('first_version', models.PositiveIntegerField()),
                ('until_version', models.PositiveIntegerField(null=True)),
                ('key', models.TextField(blank=True)),
                ('earlier_messages', models.JSONField(default=list)),
                ('prompt', models.TextField()),
                ('golden', models.TextField(null=True)),
                ('context', models.JSONField(default=dict)),
                ('metadata', models.JSONField(default=dict)),
                ('criteria', models.JSONField(default=list)),
                ('input_files', models.JSONField(default=list)),
                ('expected_files', models.JSONField(default=list)),
                ('origin', models.JSONField(null=True)),
                ('dataset', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='revisions', to='datasets.dataset')),
            ],
            options={
                'verbose_name': 'task',
                'indexes': [models.Index(condition=models.Q(('origin__isnull', False)), fields=['dataset'], name='revision_copied'), models.Index(condition=models.Q(('until_version', None), models.Q(('criteria', []), _negated=True)), fields=['dataset'], name='revision_own_criteria'), models.Index(condition=models.Q(('expected_files', []), _negated=True), fields=['dataset'], name='revision_expects_files'), models.Index(fields=['dataset', 'position'], name='revision_order'), models.Index(condition=models.Q(('until_version', None)), fields=['dataset', 'position'], name='revision_current'), models.Index(fields=['dataset', 'first_version', 'position'], name='revision_added'), models.Index(condition=models.Q(('until_version__isnull', False)), fields=['dataset', 'until_version', 'position'], name='revision_retired')],
                'constraints': [models.UniqueConstraint(fields=('task_id', 'first_version'), name='revision_unique')],
            },
        ),
        migrations.CreateModel(
            name='Version',
            fields=[
                ('id', models.UUIDField(default=apps.core.ids.new_id, editable=False, primary_key=True, serialize=False)),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('added', models.PositiveIntegerField(default=0)),
                ('changed', models.PositiveIntegerField(default=0)),
                ('removed', models.PositiveIntegerField(default=0)),
                ('number', models.PositiveIntegerField()),
                ('message', models.CharField(blank=True, max_length=500)),
                ('criteria', models.JSONField()),
                ('task_count', models.PositiveIntegerField()),
                ('first_position', models.PositiveIntegerField(default=0)),
                ('last_position', models.PositiveIntegerField(default=2147483647)),
                ('author', models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='+', to=settings.AUTH_USER_MODEL)),
                ('dataset', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='versions', to='datasets.dataset')),
            ],
            options={
                'constraints': [models.UniqueConstraint(fields=('dataset', 'number'), name='version_number_unique')],
            },
        ),
    ]
