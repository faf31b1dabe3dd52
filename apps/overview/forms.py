from django import forms


class RepriceForm(forms.Form):
    since = forms.DateField(
        label="Calls from",
        required=False,
        widget=forms.DateInput({"type": "date"}),
        help_text="Blank for all of them.",
    )


class EraseForm(forms.Form):
    user_id = forms.CharField(label="End user's id", help_text="As your spans give it, in user.id.")
