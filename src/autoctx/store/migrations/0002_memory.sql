-- A trial with a margin asks only that the candidate is no worse than `incumbent`, the last bundle proven better.
ALTER TABLE trials ADD COLUMN margin DOUBLE DEFAULT 0;
ALTER TABLE trials ADD COLUMN replaces VARCHAR; -- what was served, where that is not the incumbent
ALTER TABLE trials ADD COLUMN saving VARCHAR DEFAULT '';

-- Finished tasks from real work. Nobody has checked them.
CREATE TABLE records (
    scenario VARCHAR NOT NULL,
    id VARCHAR NOT NULL,
    input VARCHAR NOT NULL,
    output VARCHAR NOT NULL,
    score DOUBLE NOT NULL,
    finished_at VARCHAR NOT NULL,
    seconds DOUBLE,
    expected VARCHAR,
    feedback VARCHAR NOT NULL,
    scope VARCHAR NOT NULL,
    subtask VARCHAR NOT NULL,
    regression BOOLEAN NOT NULL,
    withdrawn BOOLEAN NOT NULL
);
-- Entries from a person or a reflection; the last row for an id stands. `scenario` is where one was made,
-- and a wider scope reaches the others.
CREATE TABLE notes (
    scenario VARCHAR NOT NULL,
    id VARCHAR NOT NULL,
    scope VARCHAR NOT NULL,
    note VARCHAR NOT NULL -- JSON
);
-- What came of a note's round in a scenario.
CREATE TABLE offers (
    scenario VARCHAR NOT NULL,
    id VARCHAR NOT NULL,
    outcome VARCHAR NOT NULL,
    created_at VARCHAR NOT NULL
);
CREATE TABLE ablations (
    scenario VARCHAR NOT NULL,
    run_id VARCHAR NOT NULL,
    epoch VARCHAR NOT NULL,
    bundle VARCHAR NOT NULL,
    id VARCHAR NOT NULL,
    label VARCHAR NOT NULL,
    finding VARCHAR NOT NULL,
    effect DOUBLE NOT NULL,
    low DOUBLE NOT NULL,
    high DOUBLE NOT NULL,
    pairs INTEGER NOT NULL,
    tokens INTEGER NOT NULL
);
-- Why pruning proposed to drop an entry. The servings say whether it went.
CREATE TABLE retirements (
    scenario VARCHAR NOT NULL,
    id VARCHAR NOT NULL,
    text VARCHAR NOT NULL,
    reason VARCHAR NOT NULL,
    successor VARCHAR NOT NULL
);
