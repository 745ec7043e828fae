# Deploys autoctx's flows to a process work pool on your own Prefect server. See docs/campaigns.md.
# Copy this file and campaign.yaml into the workspace, and run from there:
#
#   prefect worker start --pool autoctx --type process    # creates the pool; leave it running
#   prefect deploy --all
name: autoctx

# The flows come from the installed package, so nothing is pulled. They work in this folder.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: "{{ $PWD }}"

definitions:
  pool: &pool
    name: autoctx
    job_variables:
      env:
        DO_NOT_TRACK: "1"

deployments:
  - name: default
    entrypoint: autoctx.flows.improve.improve
    description: Improves a scenario, and serves the result if a trial confirms it.
    work_pool: *pool

  - name: default
    entrypoint: autoctx.flows.campaign.campaign
    description: Starts a night of a campaign file, or goes on with one.
    work_pool: *pool

  - name: default
    entrypoint: autoctx.flows.kernel.kernel
    description: Looks for a faster kernel, and serves it if a trial confirms it.
    work_pool: *pool

  - name: default
    entrypoint: autoctx.flows.train.train
    description: Trains a student on what a scenario has learned, and routes to it if a trial allows.
    work_pool: *pool

  - name: nightly
    entrypoint: autoctx.flows.campaign.campaign
    description: Holds a night of campaign.yaml each evening.
    work_pool: *pool
    parameters:
      file: campaign.yaml
    # On your own server this schedule starts the nights. The campaign file still sets their deadline.
    schedules:
      - slug: nightly
        cron: "0 22 * * *"
        timezone: Europe/Berlin
