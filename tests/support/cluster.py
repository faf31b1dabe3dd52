"""A web process and workers that share no folder, on real PostgreSQL, Valkey and SeaweedFS."""

import json
import signal
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import boto3
import redis
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from evals_site.launcher import conda_forge, data_folder
from evals_site.launcher.postgres import private_database
from evals_site.launcher.processes import Service
from tests.support.live import LiveServer, free_port, wait_for

KEY_ID, SECRET, BUCKET = "test-key", "test/secret", "evals"


def install_servers():
    return conda_forge.install("valkey-server", 9), conda_forge.install("seaweedfs", 4)


class Cluster:
    def __init__(self, folder, stack, environment):
        self.folder, self.stack, self.workers = Path(folder), stack, []
        valkey, seaweedfs = install_servers()
        self.broker_port, self.s3_origin = free_port(), f"http://127.0.0.1:{free_port()}"
        # It would wait 15 s before making the other six volumes.
        self._serve(
            "storage", self._storage_command(seaweedfs), WEED_MASTER_VOLUME_GROWTH_COPY_1="1"
        )
        flags = ["--bind", "127.0.0.1", "--port", str(self.broker_port), "--save", ""]
        self.broker = self._serve("broker", [valkey / "valkey-server", *flags])
        stack.enter_context(private_database(self.folder / "database"))
        self.environment = {
            "DATABASE_URL": data_folder.database_url(self.folder / "database"),
            "CELERY_BROKER_URL": f"valkey://127.0.0.1:{self.broker_port}",
            "EVALS_SECRET_KEY": "shared-by-every-process-" * 3,
            "EVALS_STORAGE_URL": self.storage_url("files"),
            "EVALS_WEB_PROCESSES": "1",
            "AWS_EC2_METADATA_DISABLED": "true",
            **environment,
        }
        self.web = self.machine("web")
        self.environment["EVALS_ORIGIN"] = self.web.environment["EVALS_ORIGIN"] = self.web.origin
        self.s3 = boto3.client(
            "s3",
            "us-east-1",
            endpoint_url=self.s3_origin,
            aws_access_key_id=KEY_ID,
            aws_secret_access_key=SECRET,
            config=Config(retries={"total_max_attempts": 1}, defaults_mode="standard"),
        )
        wait_for(self._has_bucket, every=0.2)

    def storage_url(self, prefix, bucket=BUCKET):
        query = f"endpoint={self.s3_origin}&region=us-east-1"
        return f"s3://{KEY_ID}:{SECRET.replace('/', '%2F')}@{bucket}/{prefix}?{query}"

    def machine(self, name):
        (self.folder / name).mkdir(exist_ok=True)
        return self.stack.enter_context(LiveServer(self.folder / name, self.environment))

    def start(self, workers):
        """All at once, as when a deployment first comes up."""
        self.web.launch("web", "--port", str(self.web.port))
        self.add_workers(workers)
        wait_for(self.web.is_healthy)
        self.web.bootstrap()

    def add_workers(self, count):
        known = self._worker_ids() if self.workers else set()
        added = [self.machine(f"worker-{len(self.workers) + n}") for n in range(count)]
        self.workers += added
        for worker in added:
            worker.launch("worker")

        def have_joined():
            for worker in added:
                assert worker.process.poll() is None, worker.log
            return len(self._worker_ids() - known) == count

        wait_for(have_joined, 180, every=0.2)
        return added

    def _worker_ids(self):
        ((has_table,),) = self.web.sql("SELECT to_regclass('core_worker') IS NOT NULL")
        return set(self.web.sql("SELECT id FROM core_worker") if has_table else ())

    def flush_broker(self):
        with redis.Redis("127.0.0.1", self.broker_port) as broker:
            broker.flushall()

    def _serve(self, name, command, **variables):
        (folder := self.folder / name).mkdir(exist_ok=True)
        log = self.stack.enter_context((folder / "log").open("ab"))
        variables["HOME"] = str(folder)
        options = {"cwd": folder, "env": variables, "stdout": log, "stderr": log}
        service = Service(name, command, options, stop_signal=signal.SIGKILL)
        service.start()
        self.stack.callback(service.wait, 0)
        return service

    def _storage_command(self, programs):
        keys = [{"accessKey": KEY_ID, "secretKey": SECRET}]
        owner = {"name": "test", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [owner]}))
        flags = ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-dir=."]
        flags += ["-master.volumeSizeLimitMB=64", "-volume.max=16", "-master.peers=none"]
        flags += ["-s3", "-s3.config=../s3.json", f"-s3.port={self.s3_origin.rpartition(':')[2]}"]
        flags += ["-s3.port.iceberg=0", self._grpc_flag("s3")]
        flags += ["-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock"]
        for part in ("master", "volume", "filer"):
            flags += [f"-{part}.port={free_port()}", self._grpc_flag(part)]
        return [programs / "weed", "server", *flags]

    def _grpc_flag(self, part):
        port = free_port()
        # SeaweedFS also makes a socket for the port, and leaves it behind.
        self.stack.callback(Path(f"/tmp/seaweedfs-{part}-grpc-{port}.sock").unlink, missing_ok=True)
        return f"-{part}.port.grpc={port}"

    def _has_bucket(self):
        with suppress(BotoCoreError, ClientError):
            self.s3.create_bucket(Bucket=BUCKET)
        with suppress(BotoCoreError, ClientError):
            return self.s3.put_object(Bucket=BUCKET, Key="ready", Body=b"ready")


@contextmanager
def running_cluster(folder, *, workers, environment):
    with ExitStack() as stack:
        cluster = Cluster(folder, stack, environment)
        try:
            cluster.start(workers)
            yield cluster
        finally:  # Told together, they stop at the same time.
            for machine in (cluster.web, *cluster.workers):
                machine.process.terminate()
