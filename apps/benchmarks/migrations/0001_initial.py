import apps.core.ids
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        ('accounts', '0001_initial'),
        ('datasets', '0001_initial'),
    ]

    operations = [
        migrations.CreateModel(
            name='Benchmark',
            fields=[
                ('id', models.UUIDField(default=apps.core.ids.new_id, editable=False, primary_key=True, serialize=False)),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('name', models.CharField(max_length=200)),
                ('axis', models.CharField(choices=[('model', 'Model'), ('agent', 'Agent'), ('skill_version', 'Skill version')], default='model', max_length=20)),
                ('choices', models.JSONField()),
                ('axis_values', models.JSONField()),
                ('criteria', models.JSONField(default=list)),
                ('judge_model', models.CharField(blank=True, max_length=300)),
                ('threshold', models.FloatField(null=True)),
                ('run_count', models.PositiveIntegerField(default=0)),
                ('run_name', models.CharField(blank=True, max_length=200)),
                ('pinned_run_id', models.UUIDField(null=True)),
                ('archived_at', models.DateTimeField(null=True)),
                ('workspace', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='+', to='accounts.workspace')),
            ],
            options={
                'verbose_name': 'evaluation',
            },
        ),
        migrations.CreateModel(
            name='BenchmarkDataset',
            fields=[
                ('id', models.UUIDField(default=apps.core.ids.new_id, editable=False, primary_key=True, serialize=False)),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('order', models.PositiveSmallIntegerField()),
                ('benchmark', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='links', to='benchmarks.benchmark')),
                ('dataset', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='links', to='datasets.dataset')),
            ],
            options={
                'ordering': ('order',),
            },
        ),
        migrations.AddConstraint(
            model_name='benchmark',
            constraint=models.CheckConstraint(condition=models.Q(('threshold__range', (0, 100))), name='threshold_is_a_percentage'),
        ),
        migrations.AddConstraint(
            model_name='benchmarkdataset',
            constraint=models.UniqueConstraint(fields=('benchmark', 'dataset'), name='dataset_linked_once'),
        ),
    ]
