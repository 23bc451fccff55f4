SELECT count() AS rows FROM {table:Identifier} WHERE {column:Identifier} < {day:Date32}
