-- Learn fillers, bounds, scales, cut points and categories from training rows, and apply them to new rows.

CREATE TEMP TABLE loans AS
SELECT i AS id,
       CASE WHEN i % 17 > 0 THEN 20000 + i * 7919 % 60000 END AS income,
       18 + i * 31 % 60 AS age,
       CASE WHEN i % 11 > 0 THEN ['rent', 'own', 'rent', 'family'][1 + i % 4] END AS housing,
       age < 30 AS defaulted,
       i < 800 AS training
FROM range(1000) AS numbers(i);

-- One row holds all that was learnt. Store it to prepare later rows in the same way.
CREATE TEMP TABLE learnt AS
SELECT fs_stats(income) AS income_stats,
       fs_bounds(income, 0.05, 0.95) AS income_bounds,
       fs_cuts_balanced(income, 4) AS income_cuts,
       fs_stats(age) AS age_stats,
       fs_cuts_mdlp(age, defaulted) AS age_cuts,
       fs_mode(housing) AS usual_housing,
       fs_categories(housing) AS housings
FROM loans
WHERE training;

SELECT id,
       fs_zscore(fs_clip(fs_fill(income, income_stats.mean), income_bounds), income_stats) AS income_z,
       fs_log(income) AS income_log,
       fs_bin(income, income_cuts) AS income_bin,
       fs_minmax(age, age_stats) AS age_scaled,
       fs_bin(age, age_cuts) AS age_bin,
       fs_one_hot(fs_fill(housing, usual_housing), housings) AS housing_flags
FROM loans, learnt
WHERE NOT training
ORDER BY id;
