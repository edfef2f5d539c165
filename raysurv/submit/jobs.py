"""A cluster's jobs. Every request has a time limit, and every failure is put in words."""

import logging
import secrets
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from io import BytesIO
from pathlib import Path
from time import sleep
from typing import Any
from urllib.parse import quote

import ray
import requests
from ray.dashboard.modules.dashboard_sdk import SubmissionClient
from ray.exceptions import AuthenticationError
from ray.job_submission import JobDetails, JobStatus, JobSubmissionClient

from raysurv.errors import UserError
from raysurv.storage.locations import shown

PATIENCE = 30.0  # seconds of silence before a request is given up
_TOKEN = (
    "Put the cluster's in RAY_AUTH_TOKEN or ~/.ray/auth_token; if it has none, set RAY_AUTH_MODE=disabled"
)
_DASHBOARD = "Give --address the URL of the cluster's dashboard, such as http://127.0.0.1:8265"
_NOT_FOUND = 127  # the shell's status


@dataclass(frozen=True)
class Job:
    details: JobDetails

    @property
    def name(self) -> str:
        return str(self.details.submission_id)

    @property
    def run(self) -> str | None:
        """The run folder, if `raysurv submit` made the job."""
        return (self.details.metadata or {}).get("raysurv_run")

    @property
    def ended(self) -> bool:
        return self.details.status.is_terminal()

    @property
    def exit_status(self) -> int:
        """As a shell would give it."""
        if self.details.status == JobStatus.STOPPED:
            return 130
        if (code := self.details.driver_exit_code) is None:
            return int(self.details.status == JobStatus.FAILED)
        return code if code >= 0 else 128 - code

    @property
    def state(self) -> str:
        failed = self.details.status == JobStatus.FAILED
        return self.details.status.value.lower() + f" with status {self.exit_status}" * failed

    @property
    def started(self) -> datetime:
        return datetime.fromtimestamp((self.details.start_time or 0) // 1000)

    @property
    def duration(self) -> timedelta:
        end = (
            datetime.fromtimestamp(self.details.end_time // 1000) if self.details.end_time else datetime.now()
        )
        return max(end.replace(microsecond=0) - self.started, timedelta())

    @property
    def cause(self) -> str | None:
        """Why it failed, where raysurv did not get to say so in the log."""
        if self.details.status != JobStatus.FAILED:
            return None
        if self.details.driver_exit_code == _NOT_FOUND:
            return "The head cannot find the job's program. Start Ray with its Python environment on PATH."
        return self.details.message if self.details.driver_exit_code is None else None


class Jobs(JobSubmissionClient):
    """Ray's client, which by itself waits without limit and prefers RAY_ADDRESS to the address that it is given."""

    def __init__(self, address: str) -> None:
        logging.getLogger(SubmissionClient.__module__).setLevel(logging.WARNING)
        self.shown = shown(address)
        if not address.startswith(("http://", "https://")):
            raise UserError(f"--address {self.shown} is not a URL of Ray's Jobs API. {_DASHBOARD}.")
        try:
            SubmissionClient.__init__(self, address)
        except AuthenticationError:
            raise UserError(f"There is no token for {self.shown}. {_TOKEN}.") from None
        try:
            self.version = str(self._do_request("GET", "/api/version").json()["ray_version"])
        except (ValueError, KeyError, TypeError):
            raise UserError(f"{self.shown} answers, but not as Ray's Jobs API. {_DASHBOARD}.") from None

    def start(self, words: Sequence[str], package: Path, run: str) -> str:
        """Starts `raysurv WORDS` in the unpacked package, and returns the job's name."""
        if self.version.split(".")[:2] != ray.__version__.split(".")[:2]:
            raise UserError(
                f"{self.shown} runs Ray {self.version}, but this raysurv is for {ray.__version__}. Install raysurv "
                "on the cluster's nodes, which brings that Ray, and start them again."
            )
        return self.submit_job(
            entrypoint=shlex.join(["python", "-m", "raysurv", *words]),
            submission_id=f"raysurv-{secrets.token_hex(4)}",
            # A stopped run needs longer than Ray's 3 s to give up its folder.
            runtime_env={"working_dir": str(package), "env_vars": {"RAY_JOB_STOP_WAIT_TIME_S": "30"}},
            metadata={"raysurv_run": run},
        )

    def job(self, name: str) -> Job:
        response = self._do_request("GET", f"/api/jobs/{quote(name, safe='')}")
        if response.ok and name.strip(".") and (details := JobDetails(**response.json())).submission_id:
            return Job(details)
        if not response.ok and response.status_code != requests.codes.not_found:
            self._raise_error(response)
        raise UserError(f'{self.shown} has no job "{name}". `raysurv status` lists its jobs.')

    def all(self) -> list[Job]:
        jobs = (Job(details) for details in self.list_jobs() if details.submission_id)
        return sorted(jobs, key=lambda job: job.started)

    def follow(self, name: str, show: Callable[[str], None]) -> Job:
        """Shows the log as it grows, until the job ends. Ray's own stream never notices a lost connection."""
        seen, pause = 0, 0.5
        while True:
            job = self.job(name)  # first, so that an ended job's log is whole
            log = self.get_job_logs(job.name)
            show(log[seen:])
            if job.ended:
                return job
            seen, pause = max(seen, len(log)), min(1.02 * pause, 5)
            sleep(pause)

    def stop(self, name: str) -> Job:
        """Returns when the job has ended, so that its run can be resumed at once."""
        for _ in range(int(4 * PATIENCE)):
            if (job := self.job(name)).ended:
                return job
            self.stop_job(job.name)  # again each time: a job that is still starting may miss it
            sleep(1)
        raise UserError(
            f"{name} was told to stop, but is still {job.state}. Look again with `raysurv status`."
        )

    def _do_request(self, method: str, endpoint: str, **options: Any) -> requests.Response:
        if "data" in options:  # as bytes, a whole upload would have to fit in the time limit
            options["data"] = BytesIO(options["data"])
        try:
            return super()._do_request(method, endpoint, timeout=PATIENCE, **options)
        except (AuthenticationError, requests.exceptions.InvalidHeader):
            raise UserError(f"{self.shown} refuses the token. {_TOKEN}.") from None
        except requests.exceptions.SSLError:
            raise UserError(
                f"{self.shown}: its certificate is not trusted, or it does not speak HTTPS. Name its authority in "
                "REQUESTS_CA_BUNDLE, or correct --address."
            ) from None
        except (requests.RequestException, ValueError):
            raise UserError(
                f"No Ray cluster answers at {self.shown}. {_DASHBOARD}, and keep any tunnel to it open."
            ) from None

    def _raise_error(self, r: requests.Response) -> None:
        reason = (r.text.strip() or r.reason).splitlines()[-1][:300]
        raise UserError(f"{self.shown} answered {r.status_code} ({reason}). Try again, or see its dashboard.")
