-- How much of the file beside the database is already in its tables.
CREATE TABLE journal (name VARCHAR NOT NULL, folded BIGINT NOT NULL);
INSERT INTO journal VALUES ('', 0);

-- Campaign files that `up` starts by their schedule.
CREATE TABLE schedules (campaign VARCHAR NOT NULL, path VARCHAR NOT NULL, since VARCHAR NOT NULL);
-- One execution of a campaign.
CREATE TABLE nights (
    id VARCHAR NOT NULL,
    name VARCHAR NOT NULL,
    path VARCHAR NOT NULL,
    campaign VARCHAR NOT NULL, -- JSON: the file as it was read
    status VARCHAR NOT NULL,
    started_at VARCHAR NOT NULL,
    deadline VARCHAR,
    flow_run VARCHAR, -- the Prefect run that began it, so that a retry of that finds it
    stop_reason VARCHAR,
    note VARCHAR,
    ended_at VARCHAR,
    webhook VARCHAR, -- what came of announcing it
    stop_requested BOOLEAN NOT NULL DEFAULT false
);
ALTER TABLE runs ADD COLUMN night VARCHAR;
-- Scenarios of a night whose run could not begin.
CREATE TABLE mishaps (night VARCHAR NOT NULL, scenario VARCHAR NOT NULL, error VARCHAR NOT NULL);

-- Runs that `up` is to start, or to go on with after a crash.
CREATE TABLE jobs (
    run_id VARCHAR NOT NULL,
    scenario VARCHAR NOT NULL,
    options VARCHAR NOT NULL, -- JSON
    priority BIGINT NOT NULL,
    created_at VARCHAR NOT NULL,
    error VARCHAR -- why its run could not begin
);

-- What a trial's winner has to pass before it is served.
CREATE TABLE holds (
    trial INTEGER NOT NULL,
    audit VARCHAR NOT NULL,
    approval BOOLEAN NOT NULL,
    approved_at VARCHAR,
    cancel_requested BOOLEAN NOT NULL DEFAULT false
);
CREATE TABLE audits (trial INTEGER NOT NULL, audit VARCHAR NOT NULL); -- JSON; the last row for a trial stands
