import regex
from django import forms

from apps.traces.masking import patterns_in
from apps.traces.models import Policy
from apps.traces.policy import FIELDS

MOST_PATTERNS = 50
LONGEST_RETENTION = 36_500


class PolicyForm(forms.ModelForm[Policy]):
    retention_days = forms.IntegerField(
        label="Keep sessions for (days)",
        required=False,
        min_value=1,
        max_value=LONGEST_RETENTION,
        help_text=(
            "Counted from a session's last call; blank keeps everything. Its figures go with it. "
            "Sessions that are rated or queued for review stay, as do those of runs and judges."
        ),
    )
    patterns = forms.CharField(
        label="Also mask these patterns",
        required=False,
        max_length=10_000,
        widget=forms.Textarea({"rows": 3, "class": "mono", "placeholder": r"ACCT-\d{8}"}),
        help_text="A regular expression on each line.",
    )

    class Meta:
        model = Policy
        fields = FIELDS
        labels = {
            "mask_secrets": "Mask secret keys, such as sk-…",
            "mask_emails": "Mask email addresses",
            "mask_cards": "Mask card numbers",
        }

    def clean_patterns(self) -> str:
        patterns = patterns_in(self.cleaned_data["patterns"])
        if len(patterns) > MOST_PATTERNS:
            raise forms.ValidationError(f"Give at most {MOST_PATTERNS} patterns.")
        for pattern in patterns:
            try:
                if regex.compile(pattern).fullmatch(""):
                    raise forms.ValidationError(f"“{pattern}” also matches nothing at all.")
            except (regex.error, RecursionError, OverflowError) as error:
                raise forms.ValidationError(
                    f"“{pattern}” is not a regular expression: {error}."
                ) from None
        return "\n".join(patterns)


class SavedViewForm(forms.Form):
    name = forms.CharField(max_length=80)
