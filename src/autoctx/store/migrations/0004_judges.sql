-- What a person thought of an output. A judge that uses the same rubric is checked against these.
CREATE TABLE human_scores (
    rubric VARCHAR NOT NULL,
    task VARCHAR NOT NULL,
    input VARCHAR NOT NULL,
    output VARCHAR NOT NULL,
    score DOUBLE NOT NULL,
    created_at VARCHAR NOT NULL
);
