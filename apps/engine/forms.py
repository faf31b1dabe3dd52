from django import forms

from apps.core.forms import TextAsTyped


class ChatForm(forms.Form):
    chat = forms.UUIDField(widget=forms.HiddenInput)
    message = TextAsTyped(rows=3, max_length=200_000)
    message.widget.attrs["autofocus"] = True
