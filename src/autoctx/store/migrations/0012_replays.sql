-- The child played chosen failures in place of a round, so its score is an estimate.
ALTER TABLE generations ADD COLUMN replayed BOOLEAN DEFAULT false;
