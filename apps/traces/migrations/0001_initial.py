import apps.core.fields
import apps.core.ids
import django.contrib.postgres.fields
import django.contrib.postgres.indexes
import django.contrib.postgres.search
import django.db.models.deletion
import django.db.models.functions.text
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        ('accounts', '0001_initial'),
    ]

    operations = [
        migrations.CreateModel(
            name='Body',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('data', models.BinaryField()),
            ],
        ),
        migrations.CreateModel(
            name='Policy',
            fields=[
                ('workspace', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, primary_key=True, related_name='+', serialize=False, to='accounts.workspace')),
                ('retention_days', models.PositiveIntegerField(blank=True, null=True)),
                ('mask_secrets', models.BooleanField(default=True)),
                ('mask_emails', models.BooleanField(default=False)),
                ('mask_cards', models.BooleanField(default=False)),
                ('patterns', models.TextField(blank=True)),
            ],
        ),
        migrations.CreateModel(
            name='Turn',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('started_at', models.DateTimeField()),
                ('ended_at', models.DateTimeField()),
                ('busy_ms', models.BigIntegerField(default=0)),
                ('input_tokens', models.BigIntegerField(null=True)),
                ('output_tokens', models.BigIntegerField(null=True)),
                ('cache_read_tokens', models.BigIntegerField(default=0)),
                ('cache_write_tokens', models.BigIntegerField(default=0)),
                ('reasoning_tokens', models.BigIntegerField(default=0)),
                ('call_count', models.IntegerField(default=0)),
                ('model_calls', models.IntegerField(default=0)),
                ('errors', models.IntegerField(default=0)),
                ('unpriced_calls', models.IntegerField(default=0)),
                ('cost', apps.core.fields.Exact(null=True)),
                ('source', models.CharField(choices=[('real', 'Real work'), ('run', 'Runs'), ('judge', 'Judges'), ('test', 'Provider tests')], max_length=10)),
                ('agent', models.TextField()),
                ('user_id', models.TextField()),
                ('title', models.TextField()),
                ('facets', django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), default=list, size=None)),
                ('trace_id', models.UUIDField()),
                ('environment', models.TextField()),
                ('release', models.TextField()),
                ('skill', models.TextField()),
                ('skill_version', models.TextField()),
                ('has_root', models.BooleanField(default=False)),
                ('suppliers', django.contrib.postgres.fields.ArrayField(base_field=models.BigIntegerField(null=True), size=None)),
                ('input_span', models.BigIntegerField(null=True)),
                ('output_span', models.BigIntegerField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name='Session',
            fields=[
                ('started_at', models.DateTimeField()),
                ('ended_at', models.DateTimeField()),
                ('busy_ms', models.BigIntegerField(default=0)),
                ('input_tokens', models.BigIntegerField(null=True)),
                ('output_tokens', models.BigIntegerField(null=True)),
                ('cache_read_tokens', models.BigIntegerField(default=0)),
                ('cache_write_tokens', models.BigIntegerField(default=0)),
                ('reasoning_tokens', models.BigIntegerField(default=0)),
                ('call_count', models.IntegerField(default=0)),
                ('model_calls', models.IntegerField(default=0)),
                ('errors', models.IntegerField(default=0)),
                ('unpriced_calls', models.IntegerField(default=0)),
                ('cost', apps.core.fields.Exact(null=True)),
                ('source', models.CharField(choices=[('real', 'Real work'), ('run', 'Runs'), ('judge', 'Judges'), ('test', 'Provider tests')], max_length=10)),
                ('agent', models.TextField()),
                ('user_id', models.TextField()),
                ('title', models.TextField()),
                ('facets', django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), default=list, size=None)),
                ('id', models.UUIDField(primary_key=True, serialize=False)),
                ('external_id', models.TextField()),
                ('listed_at', models.DateTimeField()),
                ('turn_count', models.IntegerField(default=0)),
                ('workspace', models.ForeignKey(db_constraint=False, db_index=False, on_delete=django.db.models.deletion.DO_NOTHING, related_name='+', to='accounts.workspace')),
            ],
            options={
                'verbose_name': 'trace session',
            },
        ),
        migrations.CreateModel(
            name='Unfinished',
            fields=[
                ('turn', models.OneToOneField(db_constraint=False, on_delete=django.db.models.deletion.CASCADE, primary_key=True, related_name='+', serialize=False, to='traces.turn')),
                ('workspace_id', models.UUIDField()),
                ('trace_id', models.UUIDField()),
                ('due_at', models.DateTimeField(db_index=True)),
            ],
        ),
        migrations.CreateModel(
            name='Words',
            fields=[
                ('turn', models.OneToOneField(db_constraint=False, on_delete=django.db.models.deletion.DO_NOTHING, primary_key=True, serialize=False, to='traces.turn')),
                ('session_id', models.UUIDField(db_index=True)),
                ('words', django.contrib.postgres.search.SearchVectorField()),
            ],
        ),
        migrations.AddField(
            model_name='turn',
            name='session',
            field=models.ForeignKey(db_constraint=False, db_index=False, on_delete=django.db.models.deletion.DO_NOTHING, related_name='turns', to='traces.session'),
        ),
        migrations.AddField(
            model_name='turn',
            name='workspace',
            field=models.ForeignKey(db_constraint=False, db_index=False, on_delete=django.db.models.deletion.DO_NOTHING, related_name='+', to='accounts.workspace'),
        ),
        migrations.CreateModel(
            name='Label',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('kind', models.CharField(choices=[('workflow', 'Workflow'), ('feedback', 'Feedback'), ('review', 'Review'), ('monitor', 'Monitor')], max_length=10)),
                ('ref', models.UUIDField()),
                ('name', models.TextField()),
                ('value', models.TextField()),
                ('workspace', models.ForeignKey(db_constraint=False, db_index=False, on_delete=django.db.models.deletion.DO_NOTHING, related_name='+', to='accounts.workspace')),
                ('session', models.ForeignKey(db_constraint=False, db_index=False, on_delete=django.db.models.deletion.DO_NOTHING, related_name='labels', to='traces.session')),
                ('turn', models.ForeignKey(db_constraint=False, db_index=False, null=True, on_delete=django.db.models.deletion.DO_NOTHING, related_name='labels', to='traces.turn')),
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
                ('is_counted', models.BooleanField()),
                ('is_model_call', models.BooleanField()),
                ('is_unpriced', models.BooleanField()),
                ('kind', models.CharField(choices=[('model', 'Model'), ('embedding', 'Embedding'), ('tool', 'Tool'), ('retrieval', 'Retrieval'), ('agent', 'Agent'), ('check', 'Check'), ('other', 'Other')], max_length=10)),
                ('name', models.TextField()),
                ('provider', models.TextField()),
                ('model', models.TextField()),
                ('requested_model', models.TextField()),
                ('error', models.TextField()),
                ('cost', apps.core.fields.Exact(null=True)),
                ('rates', models.TextField()),
                ('workspace', models.ForeignKey(db_constraint=False, db_index=False, on_delete=django.db.models.deletion.DO_NOTHING, related_name='+', to='accounts.workspace')),
                ('turn', models.ForeignKey(db_constraint=False, db_index=False, on_delete=django.db.models.deletion.DO_NOTHING, related_name='calls', to='traces.turn')),
            ],
        ),
        migrations.CreateModel(
            name='Rollup',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('at', models.DateTimeField()),
                ('requests', models.BigIntegerField()),
                ('failed', models.BigIntegerField()),
                ('model_calls', models.BigIntegerField()),
                ('priced', models.BigIntegerField()),
                ('unpriced_calls', models.BigIntegerField()),
                ('input_tokens', models.BigIntegerField()),
                ('output_tokens', models.BigIntegerField()),
                ('cache_read_tokens', models.BigIntegerField()),
                ('minutes', models.SmallIntegerField(db_default=0)),
                ('source', models.CharField(choices=[('real', 'Real work'), ('run', 'Runs'), ('judge', 'Judges'), ('test', 'Provider tests')], max_length=10)),
                ('environment', models.TextField()),
                ('agent', models.TextField()),
                ('dimension', models.TextField()),
                ('value', models.TextField()),
                ('cost', apps.core.fields.Exact()),
                ('latencies', apps.core.fields.Exact()),
                ('workspace', models.ForeignKey(db_constraint=False, db_index=False, on_delete=django.db.models.deletion.DO_NOTHING, related_name='+', to='accounts.workspace')),
            ],
            options={
                'indexes': [models.Index(fields=['workspace', 'source', 'dimension', 'minutes', 'at', 'value'], name='rollup_range'), models.Index(condition=models.Q(('minutes', 0)), fields=['id'], name='rollup_unmerged')],
            },
        ),
        migrations.CreateModel(
            name='SavedView',
            fields=[
                ('id', models.UUIDField(default=apps.core.ids.new_id, editable=False, primary_key=True, serialize=False)),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('name', models.CharField(max_length=80)),
                ('query', models.TextField()),
                ('workspace', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='+', to='accounts.workspace')),
            ],
            options={
                'constraints': [models.UniqueConstraint(fields=('workspace', 'name'), name='saved_view_unique')],
            },
        ),
        migrations.AddIndex(
            model_name='session',
            index=models.Index(fields=['workspace', 'source', 'listed_at', 'id'], name='session_order'),
        ),
        migrations.AddIndex(
            model_name='session',
            index=models.Index(fields=['workspace', 'listed_at'], name='session_order_any_source'),
        ),
        migrations.AddIndex(
            model_name='session',
            index=models.Index(fields=['workspace', 'source', 'ended_at'], name='session_end'),
        ),
        migrations.AddIndex(
            model_name='session',
            index=django.contrib.postgres.indexes.GinIndex(fields=['facets'], gin_pending_list_limit=256, name='session_facets'),
        ),
        migrations.AddIndex(
            model_name='words',
            index=django.contrib.postgres.indexes.GinIndex(fields=['words'], gin_pending_list_limit=2048, name='words_search'),
        ),
        migrations.AddIndex(
            model_name='turn',
            index=models.Index(fields=['session', 'started_at'], name='turn_in_session'),
        ),
        migrations.AddIndex(
            model_name='turn',
            index=models.Index(fields=['workspace', 'source', 'started_at'], name='turn_start'),
        ),
        migrations.AddConstraint(
            model_name='turn',
            constraint=models.UniqueConstraint(fields=('trace_id', 'workspace'), name='turn_trace_unique'),
        ),
        migrations.AddIndex(
            model_name='label',
            index=models.Index(fields=['session', 'kind'], include=('ref', 'value', 'turn'), name='label_session'),
        ),
        migrations.AddIndex(
            model_name='label',
            index=models.Index(django.db.models.functions.text.Upper('name'), name='label_name'),
        ),
        migrations.AddIndex(
            model_name='label',
            index=models.Index(fields=['workspace', 'kind', 'ref'], name='label_kind'),
        ),
        migrations.AddIndex(
            model_name='call',
            index=models.Index(condition=models.Q(('is_model_call', True)), fields=['workspace', 'started_at'], name='call_order'),
        ),
    ]
