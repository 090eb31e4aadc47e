-- Local item suggestion. The generator spells states in lower case.
SELECT p.name, p.city, p.state, a.id
FROM person p JOIN auction a ON a.seller = p.id
WHERE p.state IN ('or', 'id', 'ca') AND a.category = 10
