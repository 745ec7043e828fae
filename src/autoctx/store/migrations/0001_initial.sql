-- Times are ISO 8601 in UTC. Columns that hold JSON say so.

-- Content-addressed, and never changed once written.
CREATE TABLE bundles (
    digest VARCHAR NOT NULL,
    parent VARCHAR,
    components VARCHAR NOT NULL, -- JSON
    origin VARCHAR NOT NULL,
    created_at VARCHAR NOT NULL
);
CREATE TABLE cases (
    case_set VARCHAR NOT NULL,
    position INTEGER NOT NULL,
    mark VARCHAR NOT NULL,
    input VARCHAR NOT NULL,
    expected VARCHAR,
    group_key VARCHAR,
    must_pass BOOLEAN NOT NULL
);
-- Inputs that a role has seen. They can never be sealed again.
CREATE TABLE seen (mark VARCHAR NOT NULL);

CREATE TABLE scenarios (
    name VARCHAR NOT NULL,
    plugin VARCHAR NOT NULL,
    options VARCHAR NOT NULL, -- JSON
    learn VARCHAR NOT NULL,
    sealed VARCHAR NOT NULL,
    baseline VARCHAR NOT NULL,
    draft VARCHAR NOT NULL,
    search VARCHAR -- JSON: the pool of drafts that the next run starts from
);
-- Each playbook.md that was written, against which a person's edit is read.
CREATE TABLE playbooks (scenario VARCHAR NOT NULL, text VARCHAR NOT NULL, bundle VARCHAR NOT NULL);
-- The last row for a scenario names the bundle that it serves.
CREATE TABLE servings (
    scenario VARCHAR NOT NULL,
    number INTEGER NOT NULL,
    action VARCHAR NOT NULL,
    bundle VARCHAR NOT NULL,
    trial INTEGER,
    created_at VARCHAR NOT NULL
);
CREATE TABLE edits (
    scenario VARCHAR NOT NULL,
    digest VARCHAR NOT NULL,
    content BLOB NOT NULL,
    version VARCHAR NOT NULL, -- digest of the text that was edited
    base VARCHAR NOT NULL,
    edited VARCHAR NOT NULL,
    tried BOOLEAN NOT NULL,
    created_at VARCHAR NOT NULL
);

CREATE TABLE runs (
    run_id VARCHAR NOT NULL,
    kind VARCHAR NOT NULL,
    scenario VARCHAR NOT NULL,
    epoch VARCHAR NOT NULL,
    status VARCHAR NOT NULL,
    stop_reason VARCHAR,
    note VARCHAR,
    target_generations INTEGER,
    agent_provider VARCHAR NOT NULL,
    executor_mode VARCHAR NOT NULL,
    config VARCHAR NOT NULL, -- JSON
    search VARCHAR, -- JSON: the state after the last finished generation
    opening VARCHAR, -- the best draft when the run began
    draft VARCHAR,
    elo DOUBLE,
    trial INTEGER,
    leg INTEGER NOT NULL DEFAULT 0, -- how often a completed run was extended
    stop_requested BOOLEAN NOT NULL DEFAULT false,
    resumed_at_claim BIGINT NOT NULL DEFAULT 0,
    failures_from BIGINT NOT NULL DEFAULT 0, -- failures of earlier claims are not replayed
    seconds DOUBLE NOT NULL DEFAULT 0,
    calls BIGINT NOT NULL DEFAULT 0,
    rollouts BIGINT NOT NULL DEFAULT 0,
    input_tokens BIGINT NOT NULL DEFAULT 0,
    output_tokens BIGINT NOT NULL DEFAULT 0,
    usd DOUBLE NOT NULL DEFAULT 0,
    unpriced BIGINT NOT NULL DEFAULT 0,
    created_at VARCHAR NOT NULL,
    updated_at VARCHAR NOT NULL
);
CREATE TABLE steps (run_id VARCHAR NOT NULL, key VARCHAR NOT NULL, value VARCHAR NOT NULL);
CREATE TABLE events (
    run_id VARCHAR NOT NULL,
    created_at VARCHAR NOT NULL,
    event VARCHAR NOT NULL,
    message VARCHAR NOT NULL,
    data VARCHAR NOT NULL -- JSON
);
CREATE TABLE generations (
    run_id VARCHAR NOT NULL,
    generation_index INTEGER NOT NULL,
    parent VARCHAR NOT NULL,
    child VARCHAR,
    proposer VARCHAR,
    change VARCHAR NOT NULL,
    gate_decision VARCHAR NOT NULL,
    reason VARCHAR NOT NULL,
    mean_score DOUBLE,
    parent_score DOUBLE,
    best_score DOUBLE,
    elo DOUBLE NOT NULL,
    wins INTEGER NOT NULL,
    losses INTEGER NOT NULL,
    cases INTEGER NOT NULL,
    analysis VARCHAR NOT NULL,
    evidence VARCHAR[] NOT NULL,
    status VARCHAR NOT NULL
);
-- Learn cases only: this table feeds every per-case view.
CREATE TABLE attempts (
    run_id VARCHAR NOT NULL,
    generation_index INTEGER NOT NULL,
    stage VARCHAR NOT NULL,
    bundle VARCHAR NOT NULL,
    attempt VARCHAR NOT NULL -- JSON
);

-- A claim holds what was reserved, and its result what was used. A claim with no result is in doubt.
CREATE TABLE claims (
    run_id VARCHAR NOT NULL,
    number BIGINT NOT NULL,
    key VARCHAR NOT NULL,
    purpose VARCHAR NOT NULL,
    calls INTEGER NOT NULL,
    rollouts INTEGER NOT NULL,
    input_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    usd DOUBLE NOT NULL,
    unpriced INTEGER NOT NULL,
    created_at VARCHAR NOT NULL
);
CREATE TABLE results (
    run_id VARCHAR NOT NULL,
    number BIGINT NOT NULL,
    key VARCHAR NOT NULL,
    state VARCHAR NOT NULL, -- done, failed, unserved or retried
    value VARCHAR NOT NULL, -- JSON when done, else the error
    calls INTEGER NOT NULL,
    rollouts INTEGER NOT NULL,
    input_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    usd DOUBLE NOT NULL,
    unpriced INTEGER NOT NULL,
    created_at VARCHAR NOT NULL
);

-- Writing the row reserves the trial's share of the false-promotion budget.
CREATE TABLE trials (
    id INTEGER NOT NULL,
    run_id VARCHAR NOT NULL,
    scenario VARCHAR NOT NULL,
    epoch VARCHAR NOT NULL,
    incumbent VARCHAR NOT NULL,
    candidate VARCHAR NOT NULL,
    case_set VARCHAR NOT NULL,
    planned INTEGER NOT NULL,
    clip DOUBLE NOT NULL,
    level DOUBLE NOT NULL,
    state VARCHAR NOT NULL, -- open, paused or closed
    created_at VARCHAR NOT NULL,
    updated_at VARCHAR NOT NULL,
    decision VARCHAR,
    effect DOUBLE,
    low DOUBLE,
    high DOUBLE,
    pairs INTEGER,
    reason VARCHAR
);
CREATE TABLE pairs (
    trial INTEGER NOT NULL,
    position INTEGER NOT NULL,
    unit VARCHAR NOT NULL,
    incumbent DOUBLE NOT NULL,
    candidate DOUBLE NOT NULL
);
