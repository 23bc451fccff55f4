DELETE FROM {table:Identifier} WHERE {column:Identifier} < {day:Date32}
