-- A score table as format 1 stores it. This file never changes.
CREATE TABLE scores (
    run_id VARCHAR, method VARCHAR, "time" TIMESTAMP, source VARCHAR, target VARCHAR, segment VARCHAR,
    feature VARCHAR, score DOUBLE, importance DOUBLE, rank BIGINT, selected BOOLEAN, p_value DOUBLE, n DOUBLE,
    note VARCHAR, log10_p DOUBLE, n_skipped BIGINT, sampled_from BIGINT, flags VARCHAR[], extra VARCHAR,
    settings VARCHAR, seed BIGINT, "rows" BIGINT, details VARCHAR, fsql_format BIGINT
);
INSERT INTO scores VALUES
    ('7b0e3f0c-5a53-4d0b-9d55-0c1f6c1f0001', 'chi2', '2020-01-01 00:00:00', 't', 'y', NULL, 'x', 4.0, 1.0, 1, true,
     0.0455, 4.0, NULL, -1.342, 0, NULL, NULL, NULL, '{"k": 1}', 0, 4,
     '{"selected": ["x"], "subsets": {}, "details": {}}', 1),
    ('7b0e3f0c-5a53-4d0b-9d55-0c1f6c1f0001', 'chi2', '2020-01-01 00:00:00', 't', 'y', NULL, 'flat', 0.0, 0.0, 2, false,
     1.0, 4.0, 'constant', 0.0, 0, NULL, NULL, NULL, '{"k": 1}', 0, 4, NULL, 1);
