import apps.traces.models
import django.contrib.postgres.fields
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        ('accounts', '0001_initial'),
    ]

    operations = [
        migrations.CreateModel(
            name='Session',
            fields=[
                ('started_at', models.DateTimeField()),
                ('ended_at', models.DateTimeField()),
                ('input_tokens', models.BigIntegerField(null=True)),
                ('output_tokens', models.BigIntegerField(null=True)),
                ('cache_read_tokens', models.BigIntegerField()),
                ('cache_write_tokens', models.BigIntegerField()),
                ('reasoning_tokens', models.BigIntegerField()),
                ('call_count', models.IntegerField()),
                ('model_calls', models.IntegerField()),
                ('errors', models.IntegerField()),
                ('unpriced_calls', models.IntegerField()),
                ('cost', apps.traces.models.Money(null=True)),
                ('source', models.CharField(choices=[('real', 'Real work'), ('run', 'Run'), ('judge', 'Judge'), ('test', 'Provider test')], max_length=10)),
                ('agent', models.TextField()),
                ('title', models.TextField()),
                ('id', models.UUIDField(primary_key=True, serialize=False)),
                ('workspace', models.ForeignKey(db_constraint=False, db_index=False, on_delete=django.db.models.deletion.DO_NOTHING, related_name='+', to='accounts.workspace')),
            ],
            options={
                'verbose_name': 'trace session',
            },
        ),
        migrations.CreateModel(
            name='Turn',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('started_at', models.DateTimeField()),
                ('ended_at', models.DateTimeField()),
                ('input_tokens', models.BigIntegerField(null=True)),
                ('output_tokens', models.BigIntegerField(null=True)),
                ('cache_read_tokens', models.BigIntegerField()),
                ('cache_write_tokens', models.BigIntegerField()),
                ('reasoning_tokens', models.BigIntegerField()),
                ('call_count', models.IntegerField()),
                ('model_calls', models.IntegerField()),
                ('errors', models.IntegerField()),
                ('unpriced_calls', models.IntegerField()),
                ('cost', apps.traces.models.Money(null=True)),
                ('source', models.CharField(choices=[('real', 'Real work'), ('run', 'Run'), ('judge', 'Judge'), ('test', 'Provider test')], max_length=10)),
                ('agent', models.TextField()),
                ('title', models.TextField()),
                ('trace_id', models.UUIDField()),
                ('session', models.ForeignKey(db_constraint=False, on_delete=django.db.models.deletion.DO_NOTHING, related_name='turns', to='traces.session')),
                ('workspace', models.ForeignKey(db_constraint=False, db_index=False, on_delete=django.db.models.deletion.DO_NOTHING, related_name='+', to='accounts.workspace')),
            ],
        ),
        migrations.CreateModel(
            name='Call',
            fields=[
                ('pk', models.CompositePrimaryKey('turn_id', 'span_id', blank=True, editable=False, primary_key=True, serialize=False)),
                ('span_id', models.BigIntegerField()),
                ('parent_id', models.BigIntegerField(null=True)),
                ('body_id', models.BigIntegerField()),
                ('started_at', models.DateTimeField()),
                ('ended_at', models.DateTimeField()),
                ('input_tokens', models.IntegerField(null=True)),
                ('output_tokens', models.IntegerField(null=True)),
                ('cache_read_tokens', models.IntegerField()),
                ('cache_write_tokens', models.IntegerField()),
                ('reasoning_tokens', models.IntegerField()),
                ('kind', models.CharField(choices=[('model', 'Model'), ('embedding', 'Embedding'), ('tool', 'Tool'), ('retrieval', 'Retrieval'), ('agent', 'Agent'), ('other', 'Other')], max_length=10)),
                ('name', models.TextField()),
                ('provider', models.TextField()),
                ('model', models.TextField()),
                ('error', models.TextField()),
                ('cost', apps.traces.models.Money(null=True)),
                ('price', django.contrib.postgres.fields.ArrayField(base_field=apps.traces.models.Money(), null=True, size=None)),
                ('turn', models.ForeignKey(db_constraint=False, db_index=False, on_delete=django.db.models.deletion.DO_NOTHING, related_name='calls', to='traces.turn')),
            ],
        ),
        migrations.CreateModel(
            name='Body',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('data', models.BinaryField()),
                ('turn', models.ForeignKey(db_constraint=False, on_delete=django.db.models.deletion.DO_NOTHING, related_name='bodies', to='traces.turn')),
            ],
        ),
        migrations.AddConstraint(
            model_name='turn',
            constraint=models.UniqueConstraint(fields=('workspace', 'trace_id'), name='turn_trace_unique'),
        ),
    ]
