-- A row is written before its sandbox is asked for, and belongs to one claim of the ledger.
CREATE TABLE rentals (
    label VARCHAR NOT NULL,
    run_id VARCHAR NOT NULL,
    claim INTEGER NOT NULL,
    executor VARCHAR NOT NULL,
    created_at VARCHAR NOT NULL,
    sandbox VARCHAR,
    readings VARCHAR,
    result VARCHAR,
    fault VARCHAR,
    usd DOUBLE
);

ALTER TABLE trials ADD COLUMN floor DOUBLE DEFAULT 0;
ALTER TABLE trials ADD COLUMN span DOUBLE DEFAULT 0;
ALTER TABLE generations ADD COLUMN figures VARCHAR DEFAULT '';
