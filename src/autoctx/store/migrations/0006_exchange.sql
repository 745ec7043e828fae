-- What came from outside, as it came: imported packages and published artifacts. None of it is trusted.
CREATE TABLE artifacts (
    id VARCHAR NOT NULL,
    scenario VARCHAR NOT NULL,
    kind VARCHAR NOT NULL,
    content VARCHAR NOT NULL, -- JSON
    draft VARCHAR, -- for a package that is all of the draft, the digest of that draft
    created_at VARCHAR NOT NULL
);
-- What a caller of the MCP server said of an output.
CREATE TABLE feedback (
    id VARCHAR NOT NULL,
    scenario VARCHAR NOT NULL,
    agent_output VARCHAR NOT NULL,
    human_score DOUBLE,
    human_notes VARCHAR NOT NULL,
    generation_id VARCHAR,
    created_at VARCHAR NOT NULL
);
-- Long work that a server has handed to a process of its own.
CREATE TABLE errands (
    id VARCHAR NOT NULL,
    kind VARCHAR NOT NULL,
    subject VARCHAR NOT NULL,
    arguments VARCHAR NOT NULL, -- JSON
    created_at VARCHAR NOT NULL,
    ledgers VARCHAR NOT NULL, -- JSON: each run that it spent through, and what that had spent before
    stop_requested BOOLEAN NOT NULL,
    result VARCHAR, -- JSON
    error VARCHAR
);
