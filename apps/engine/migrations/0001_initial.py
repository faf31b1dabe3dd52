import apps.core.fields
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        ('accounts', '0001_initial'),
    ]

    operations = [
        migrations.CreateModel(
            name='MonthlyCap',
            fields=[
                ('workspace', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, primary_key=True, related_name='+', serialize=False, to='accounts.workspace')),
                ('limit', apps.core.fields.Exact()),
            ],
        ),
        migrations.CreateModel(
            name='ProviderLoad',
            fields=[
                ('key', models.TextField(primary_key=True, serialize=False)),
                ('learned_limit', models.FloatField(null=True)),
                ('episode', models.PositiveIntegerField(default=0)),
                ('resumes_at', models.DateTimeField(null=True)),
                ('shares', models.JSONField(default=dict)),
            ],
        ),
        migrations.CreateModel(
            name='Budget',
            fields=[
                ('key', models.TextField(primary_key=True, serialize=False)),
                ('name', models.TextField()),
                ('limit', apps.core.fields.Exact()),
                ('spent_before', apps.core.fields.Exact(default=0)),
                ('workspace', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='+', to='accounts.workspace')),
            ],
        ),
        migrations.CreateModel(
            name='Share',
            fields=[
                ('id', models.UUIDField(primary_key=True, serialize=False)),
                ('settled', apps.core.fields.Exact()),
                ('reserved', apps.core.fields.Exact()),
                ('seen_at', models.DateTimeField()),
                ('budget', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='shares', to='engine.budget')),
            ],
        ),
    ]
