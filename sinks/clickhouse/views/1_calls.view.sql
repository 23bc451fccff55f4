-- The stored_ tables may hold several copies of a row. The views show one.

-- Calls and marks. Without the CAST, older servers refuse the column's type.
CREATE OR REPLACE VIEW events AS
SELECT * EXCEPT (version, is_deleted, other_models, sent_tools_hash, sent_system_hash, system_variables, opens_conversation, cache_minimum_tokens, cache_needs_mark)
    REPLACE (
        if(cache_unknown, NULL, cache_read_tokens) AS cache_read_tokens, if(cache_unknown, NULL, cache_write_tokens) AS cache_write_tokens,
        if(cache_unknown, NULL, cache_write_1h_tokens) AS cache_write_1h_tokens),
    CAST(kind NOT IN ('checkpoint', 'long_running', 'end') AS UInt8) AS is_call, day, cost_is_upper_bound
FROM stored_events FINAL;

CREATE OR REPLACE VIEW calls AS
SELECT * EXCEPT (version, is_deleted, other_models, sent_tools_hash, sent_system_hash, system_variables, opens_conversation, cache_minimum_tokens, cache_needs_mark, name)
    REPLACE (
        if(cache_unknown, NULL, cache_read_tokens) AS cache_read_tokens, if(cache_unknown, NULL, cache_write_tokens) AS cache_write_tokens,
        if(cache_unknown, NULL, cache_write_1h_tokens) AS cache_write_1h_tokens),
    toBool(status NOT BETWEEN 200 AND 299 OR error != '') AS failed, day, cost_is_upper_bound
FROM stored_events FINAL
WHERE kind NOT IN ('checkpoint', 'long_running', 'end');
