import json
from typing import Any

from django import forms
from django.core.exceptions import ValidationError

from apps.agents import catalogue
from apps.agents.connections import check_headers
from apps.agents.editing import AgentDraft
from apps.agents.models import Agent
from apps.agents.specs import Endpoint, Recorded, Setup
from apps.core.forms import NamedChoices, TextAsTyped
from apps.core.text import parse_json, storable_json
from apps.overview.answer_files import read_answers

KINDS = {
    "built_in": "Built in: a model with instructions, skills and tools",
    "endpoint": "Endpoint: your own agent, over HTTP",
    "recorded": "Recorded: answers that were given elsewhere",
}
TOOLS = {
    "read_files": "Read input files",
    "write_files": "Write output files",
    "python": "Run Python in the sandbox",
}
MOST_SERVERS = 10
SHOWN_FOR = {
    "built_in": ("model", "instructions", "skills", "tools", "max_steps"),
    "endpoint": (
        *("url", "headers", "endpoint_model", "request_template", "answer_path"),
        *("stream", "exports_spans", "most_cost_usd"),
    ),
    "recorded": ("column", "answers"),
    "built_in,endpoint": ("max_seconds", "forget_headers"),
}


class SecretTextarea(forms.Textarea):
    def format_value(self, value: Any) -> None:
        """Not even a form that comes back with an error repeats what was typed."""


class HeadersField(forms.Field):
    def __init__(self, label: str = "Secret headers") -> None:
        hints = {"placeholder": "Authorization: Bearer …", "autocomplete": "off"}
        widget = SecretTextarea({"rows": 2, "class": "mono", "spellcheck": "false", **hints})
        help_text = "One on each line. Stored encrypted, and never shown again."
        super().__init__(label=label, required=False, widget=widget, help_text=help_text)

    def to_python(self, value: Any) -> dict[str, str]:
        pairs = [line.partition(":") for line in (value or "").splitlines() if line.strip()]
        headers = {name.strip(): text.strip() for name, _, text in pairs}
        check_headers(headers)
        return headers


class AgentForm(forms.Form):
    name = forms.CharField(max_length=200)
    description = TextAsTyped(rows=2, required=False, max_length=2000)
    kind = forms.ChoiceField(choices=list(KINDS.items()))
    model = forms.CharField(
        required=False, max_length=300, help_text="As provider:model, such as openai:gpt-4o-mini."
    )
    instructions = TextAsTyped(rows=6, required=False)
    skills = NamedChoices(None, required=False, help_text="It uses the latest version of each.")
    tools = forms.MultipleChoiceField(
        choices=list(TOOLS.items()), required=False, widget=forms.CheckboxSelectMultiple
    )
    url = forms.CharField(label="Address", required=False, max_length=500)
    headers = HeadersField()
    endpoint_model = forms.CharField(
        label="Model name",
        required=False,
        max_length=300,
        help_text="Optional. Sent as “model” in a Chat Completions request.",
    )
    request_template = forms.CharField(
        required=False,
        max_length=100_000,
        widget=forms.Textarea({"rows": 4, "class": "mono", "placeholder": '{"q": "{{prompt}}"}'}),
        help_text=(
            "Blank for OpenAI's Chat Completions. Otherwise a JSON object, with {{prompt}}, "
            "{{messages}}, {{conversation_id}}, {{files}}, {{context}} or {{context.NAME}} "
            "in quotes."
        ),
    )
    answer_path = forms.CharField(
        required=False,
        max_length=200,
        help_text="Where the reply has the answer, such as data.0.text. Needed with a template.",
    )
    stream = forms.BooleanField(label="It streams its answer", required=False)
    exports_spans = forms.BooleanField(
        label="It exports OpenTelemetry spans here; judges wait for them", required=False
    )
    most_cost_usd = forms.FloatField(
        label="Most that an answer costs ($)",
        required=False,
        min_value=0,
        max_value=1000,
        help_text="What a spend cap counts for each answer. Without it, a capped run is refused.",
    )
    column = forms.CharField(
        label="Dataset column",
        required=False,
        max_length=200,
        help_text="The metadata column that has each task's answer.",
    )
    answers = forms.FileField(
        label="Or a file of answers",
        required=False,
        help_text="CSV, JSONL or xlsx, with the columns “response” and “id” or “prompt”.",
    )
    forget_headers = forms.BooleanField(label="Remove the saved headers", required=False)
    max_steps = forms.IntegerField(label="Most steps", required=False, min_value=1, max_value=200)
    max_seconds = forms.IntegerField(
        label="Most seconds for a task", required=False, min_value=1, max_value=3600
    )

    def __init__(self, data: Any, files: Any, *, agent: Agent) -> None:
        self.agent, self.saved = agent, Setup.model_validate(agent.setup)
        super().__init__(data, files, initial=self._initial())
        skills: Any = self.fields["skills"]
        skills.queryset = catalogue.skills(agent.workspace).order_by("name")
        for kinds, names in SHOWN_FOR.items():
            for name in names:
                self.fields[name].widget.attrs["data-when"] = f"kind={kinds}"
        # Each address field, with the field of its headers.
        self.servers = dict(map(self._add_server, range(self._server_rows())))
        for address, headers in {"url": "headers", **self.servers}.items():
            if self.initial.get(address) in agent.encrypted_headers:
                note = "Headers are saved. Blank keeps them, unless the address changes."
                self.fields[headers].help_text = note
        if self.saved.recorded and self.saved.recorded.file_id:
            self.fields["answers"].help_text = f"Blank keeps {self.saved.recorded.file_name}."
        for name in ("forget_headers", "max_steps", "max_seconds"):
            self.fields[name] = self.fields.pop(name)
        if not agent.encrypted_headers:
            del self.fields["forget_headers"]

    def _initial(self) -> dict[str, Any]:
        agent, setup = self.agent, self.saved
        initial = dict(setup) | {"name": agent.name, "description": agent.description}
        skills = [] if agent._state.adding else list(agent.skills.all())
        initial |= {"instructions": agent.instructions, "skills": skills}
        initial["endpoint_model" if setup.endpoint else "model"] = agent.model
        initial |= {f"server_{n}": url for n, url in enumerate(setup.mcp_servers, 1)}
        initial |= dict(setup.endpoint or setup.recorded or {})
        template = initial.get("request_template")
        text = json.dumps(template, indent=2, ensure_ascii=False) if template else ""
        return initial | {"request_template": text, "tools": list(setup.tools)}

    def _server_rows(self) -> int:
        return min(len(self.saved.mcp_servers) + 1, MOST_SERVERS)

    def _add_server(self, index: int) -> tuple[str, str]:
        address, headers = f"server_{index + 1}", f"server_headers_{index + 1}"
        is_spare = index == len(self.saved.mcp_servers)
        self.fields[address] = forms.CharField(
            label="Add an MCP server" if is_spare else "MCP server",
            required=False,
            max_length=500,
            help_text="Its HTTP address. Save to add another." if is_spare else "Blank removes it.",
        )
        self.fields[headers] = HeadersField("Its secret headers")
        for name in (address, headers):
            self.fields[name].widget.attrs["data-when"] = "kind=built_in"
        return address, headers

    @property
    def lost_input(self) -> bool:
        """Whether something was sent that the form cannot show again."""
        typed = (self.data.get(name) for name in ("headers", *self.servers.values()))
        return bool(self.files) or any(typed)

    def draft(self) -> AgentDraft:
        """Takes only the fields of the chosen kind, since the hidden ones are sent too."""
        given = self.cleaned_data
        kind = given["kind"]
        setup = {name: given[name] for name in ("kind", "max_steps", "max_seconds") if given[name]}
        own: dict[str, Any] = {}
        if kind == "built_in":
            headers = self._headers(self.servers)
            setup["tools"] = given["tools"]
            setup["mcp_servers"] = [given[name] for name in self.servers if given[name]]
            own = {"model": given["model"], "instructions": given["instructions"]}
            own |= {"skill_ids": [skill.id for skill in given["skills"]], "headers": headers}
        elif kind == "endpoint":
            setup["endpoint"] = self._endpoint()
            own = {"model": given["endpoint_model"], "headers": self._headers({"url": "headers"})}
        else:
            setup["recorded"] = self._recorded()
        return AgentDraft(given["name"], Setup(**setup), given["description"], **own)

    def _headers(self, fields: dict[str, str]) -> dict[str, dict[str, str]]:
        given = self.cleaned_data
        return {
            given[address]: given[headers]
            for address, headers in fields.items()
            if given[address] and (given[headers] or given.get("forget_headers"))
        }

    def _endpoint(self) -> Endpoint:
        given = self.cleaned_data
        template = storable_json(parse_json(given["request_template"] or None))
        if not isinstance(template, dict | None):
            problem = 'Give a JSON object, with placeholders in quotes: {"q": "{{prompt}}"}.'
            raise ValidationError({"request_template": problem})
        others = ("url", "answer_path", "stream", "exports_spans", "most_cost_usd")
        return Endpoint(request_template=template, **{name: given[name] for name in others})

    def _recorded(self) -> Recorded:
        column, file = self.cleaned_data["column"], self.cleaned_data["answers"]
        if file and column:
            raise ValidationError({"column": "Give either a column or a file of answers."})
        if file:
            return read_answers(self.agent.workspace_id, file.name, file.file)
        saved = self.saved.recorded
        return saved if saved and saved.file_id and not column else Recorded(column=column)
