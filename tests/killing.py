"""The command, killed at a stage of its Nth job: python killing.py STAGE N ARGUMENTS..."""

import itertools
import json
import os
import signal
import sys
import threading
from pathlib import Path

from support import wait_until

from autoctx.cli.main import console
from autoctx.executors.hosts import Host


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def die_in_mid_job(progress):
    wait_until(lambda: progress.exists() and len(json.loads(progress.read_text())) >= 2, 600)
    die()


def main(stage, number):
    run, numbers = Host.run, itertools.count(1)

    def doomed(host, job_id, job, seconds):
        probe = json.loads(job.files["order.json"]).get("turns") == {}
        if probe or next(numbers) != number:
            return run(host, job_id, job, seconds)
        if stage == "claimed":
            die()
        if stage == "dispatched":
            progress = Path(host.root, job_id, "order.progress").expanduser()
            threading.Thread(target=die_in_mid_job, args=(progress,), daemon=True).start()
        run(host, job_id, job, seconds)
        return die()

    Host.run = doomed
    console()


if __name__ == "__main__":
    main(sys.argv.pop(1), int(sys.argv.pop(1)))
