import uuid
from django.db import migrations, models
class Migration(migrations.Migration):
    dependencies = [("traces", "0002_remove_label_label_session_label_label_session")]
    operations = [
        migrations.AddField("words", "session_id", models.UUIDField(db_index=True, default=uuid.UUID(int=0)), preserve_default=False),
    ]
