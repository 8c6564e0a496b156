CREATE TABLE known AS
SELECT resource_key(pair[1]) AS resource, min(pair[2]) AS hold
FROM (SELECT unnest(json_transform($known, '[["VARCHAR"]]')) AS pair)
GROUP BY ALL
