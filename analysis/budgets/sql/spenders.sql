SELECT project FROM stored_marks WHERE day BETWEEN {since:Date} AND {until:Date}
UNION DISTINCT
SELECT project FROM exported_days WHERE day BETWEEN {since:Date} AND {until:Date}
