from django import forms

from apps.core.forms import DateField


class RepriceForm(forms.Form):
    since = DateField(
        label="Calls from",
        required=False,
        help_text="Blank for all of them.",
    )


class EraseForm(forms.Form):
    user_id = forms.CharField(label="End user's id", help_text="As your spans give it, in user.id.")
