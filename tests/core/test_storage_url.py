import ssl

import pytest
from kombu import Connection

from evals_site import errors
from evals_site.broker import broker_at
from evals_site.errors import OperatorError
from evals_site.storage import storage_at


def test_a_bucket_or_a_shared_folder_is_read_from_the_url():
    assert storage_at("s3://id:a%2Fb@evals/x/y/?endpoint=http://s3:9000")["OPTIONS"] == {
        "bucket_name": "evals",
        "location": "x/y",
        "endpoint_url": "http://s3:9000",
        "access_key": "id",
        "secret_key": "a/b",
        "security_token": None,
    }
    assert storage_at("s3://evals")["OPTIONS"] == {"bucket_name": "evals"}
    assert storage_at("file:///mnt/our%20files")["OPTIONS"] == {"location": "/mnt/our files"}


@pytest.mark.parametrize(
    "url", ["evals", "s3://", "s3://id:hush/hush@evals", "s3://evals?endpont=x", "file://here"]
)
def test_a_wrong_url_is_explained_without_its_secret(url):
    with pytest.raises(OperatorError, match="must be s3://") as refusal:
        storage_at(url)
    assert "hush" not in str(refusal.value)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda _: None)
    with pytest.raises(OperatorError, match="`scale` extra"):
        storage_at("s3://evals")
    with pytest.raises(OperatorError, match="`scale` extra"):
        broker_at("valkey://queue", "")


@pytest.mark.parametrize("url", ["valkeys://queue", "rediss://queue/0?ssl_ca_certs=/ca.pem"])
def test_a_brokers_certificate_is_checked(url):
    assert Connection(broker_at(url, "")[0]).ssl["ssl_cert_reqs"] == ssl.CERT_REQUIRED
