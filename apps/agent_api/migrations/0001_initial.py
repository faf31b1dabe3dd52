import apps.core.ids
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        ('agents', '0001_initial'),
        ('datasets', '0001_initial'),
        ('runs', '0001_initial'),
    ]

    operations = [
        migrations.CreateModel(
            name='EvaluationJob',
            fields=[
                ('id', models.UUIDField(default=apps.core.ids.new_id, editable=False, primary_key=True, serialize=False)),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('metrics', models.JSONField()),
                ('notes', models.TextField(blank=True)),
                ('request_digest', models.CharField(max_length=64)),
                ('results_name', models.CharField(max_length=200)),
                ('results_saved_at', models.DateTimeField(null=True)),
                ('agent', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='jobs', to='agents.agent')),
                ('run', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, related_name='agent_job', to='runs.run')),
            ],
            options={
                'abstract': False,
            },
        ),
        migrations.CreateModel(
            name='AgentDataset',
            fields=[
                ('dataset', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, primary_key=True, related_name='agent_link', serialize=False, to='datasets.dataset')),
                ('kind', models.CharField(max_length=10)),
                ('type', models.CharField(max_length=30)),
                ('name', models.CharField(max_length=200)),
                ('last_digest', models.CharField(max_length=64)),
                ('last_version', models.PositiveIntegerField(default=0)),
                ('agent', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='dataset_links', to='agents.agent')),
            ],
            options={
                'constraints': [models.UniqueConstraint(fields=('agent', 'kind', 'name'), name='agent_dataset_unique')],
            },
        ),
    ]
