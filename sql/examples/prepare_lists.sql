-- Keep each reader's main interests, and combine them with what the reader has bought.

CREATE TEMP TABLE interests AS
FROM (VALUES ('r1', 'crime', 50), ('r1', 'travel', 35), ('r1', 'poetry', 10), ('r1', 'law', 5),
             ('r2', 'poetry', 90), ('r2', 'crime', 6), ('r2', 'cooking', 4)) AS rows(reader, topic, minutes);

CREATE TEMP TABLE purchases AS
FROM (VALUES ('r1', ['crime', 'law']), ('r2', ['cooking'])) AS rows(reader, bought);

WITH main AS (
    SELECT reader, fs_truncate(list(topic), list(minutes), top := 3, cumulative := 0.95, gap := 0.3) AS liked
    FROM interests
    GROUP BY reader
)
SELECT reader,
       liked,
       fs_intersection(liked, bought) AS liked_and_bought,
       fs_difference(liked, bought) AS liked_only,
       fs_complement(liked, ['cooking', 'crime', 'law', 'poetry', 'travel']) AS not_liked,
       fs_cartesian(liked, bought) AS pairs
FROM main JOIN purchases USING (reader)
ORDER BY reader;
