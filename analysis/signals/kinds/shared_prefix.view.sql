-- First calls of conversations that start with the tools and system prompt of a call shortly before, or would but for
-- drift, and did not read them from the cache. `usd` is what reading them would save, less its share of the writes.
-- Each day is judged alone, so that healthy weeks cannot hide a broken one.
-- A call without rates has no dollars, and `unpriced_tokens` in their place. One that does not say what it read is left out.
CREATE OR REPLACE VIEW unshared_prefix_calls AS
WITH
    project = {project:String} AND day BETWEEN {since:Date} AND {until:Date} AND start_hash != 0
        AND start_tokens >= cache_minimum_tokens AND NOT cache_unknown
        AND if(input_cost_usd IS NULL, cache_needs_mark OR provider NOT IN ('aws', 'cohere'), cache_read_rate < input_rate) AS can_cache,
    cache_read_tokens * 2 < start_tokens AS is_unread,
    can_cache AND (day, start_hash) IN (
        SELECT day, start_hash FROM stored_events WHERE can_cache AND is_unread GROUP BY day, start_hash HAVING count() > 1) AS is_judged,
    cityHash64(day, tags[{service_tag:String}], model, start_hash) AS prefix,
    cityHash64(day, execution_id, start_hash) AS thread,
    toFloat64(timestamp) AS sent_at,
    -- No cache expires between two calls of one slot, so slots are sorted in place of calls.
    intDiv(
        toUnixTimestamp64Micro(timestamp),
        greatest(assumeNotNull((SELECT min(cache_seconds) FROM stored_events WHERE can_cache)) * 1000000, 1)) AS slot,
    -- A chain is a run of calls that each came within the cache's lifetime of the one before.
    -- An entry exists only once a reply has begun, so calls that start together all miss.
    chains AS
    (
        SELECT slot_prefix, slot_number, lifetime, min(answered_at) OVER (PARTITION BY slot_prefix, chain) AS warm_from
        FROM
        (
            SELECT *, countIf(pause > lifetime) OVER (PARTITION BY slot_prefix ORDER BY first_at, first_id) AS chain
            FROM
            (
                SELECT
                    prefix AS slot_prefix, slot AS slot_number, cache_seconds AS lifetime,
                    min(sent_at) AS first_at, min((timestamp, id)).2 AS first_id,
                    min(sent_at + if(ifNull(duration_seconds, 0) > 0, ifNull(duration_seconds, 0), 1)) AS answered_at,
                    first_at - max(max(sent_at)) OVER (
                        PARTITION BY slot_prefix ORDER BY first_at, first_id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS pause
                FROM stored_events FINAL
                WHERE is_judged
                GROUP BY slot_prefix, slot_number, lifetime
            )
        )
    ),
    earliest_calls AS
    (
        SELECT *, day, tags[{service_tag:String}] AS service, prefix AS call_prefix, slot AS call_slot, thread AS call_thread
        FROM stored_events FINAL
        WHERE is_judged AND (opens_conversation OR (thread, timestamp) IN (
            SELECT thread, min(timestamp) FROM stored_events FINAL WHERE is_judged GROUP BY thread))
    )
SELECT
    day, timestamp, execution_id, id, service, tags, model, start_hash, start_tokens, sent_tools_hash, sent_system_hash,
    system_variables, is_unmarked, toDecimal128(round(gain * (1 - all_premiums / greatest(all_gains, 1e-30)), 10), 12) AS usd,
    unpriced_tokens
FROM
(
    SELECT
        *,
        sum(gain) OVER alike AS all_gains, sum(premium) OVER alike AS all_premiums, count() OVER alike AS conversations,
        countIf(unread > 0) OVER alike AS unread_calls,
        countIf(gain > 0 OR unpriced_tokens > 0) OVER alike / greatest(countIf(is_warm) OVER alike, 1) AS unread_share
    FROM
    (
        SELECT
            day, timestamp, execution_id, id, service, tags, model, start_hash, start_tokens,
            sent_tools_hash, sent_system_hash, system_variables, call_prefix,
            cache_needs_mark AND cache_read_tokens + cache_write_tokens = 0 AS is_unmarked,
            opens_conversation OR 1 = row_number() OVER (PARTITION BY call_thread ORDER BY timestamp, id) AS is_first,
            sent_at >= warm_from AS is_warm,
            if(is_unread, start_tokens - cache_read_tokens, 0) AS unread,
            least(cache_write_tokens, unread) AS written,
            toFloat64(greatest(if(cache_write_1h_tokens > 0, cache_write_1h_rate, cache_write_rate) - input_rate, 0)) AS premium_rate,
            if(is_warm, unread * toFloat64(input_rate - cache_read_rate) + written * premium_rate, 0) AS gain,
            if(is_warm AND input_cost_usd IS NULL, toUInt64(unread), 0) AS unpriced_tokens,
            if(is_warm, 0, (unread - written) * premium_rate) AS premium
        FROM earliest_calls
        JOIN chains ON slot_prefix = call_prefix AND slot_number = call_slot AND lifetime = cache_seconds
    )
    WHERE is_first
    WINDOW alike AS (PARTITION BY call_prefix)
)
WHERE ((gain > 0 AND all_gains > all_premiums) OR unpriced_tokens > 0) AND conversations >= {min_conversations:UInt32}
    AND unread_share >= {unread_share:Float64} AND unread_calls > 1;

-- One row for each service that has such calls. The columns from `model` on describe its costliest prefix.
CREATE OR REPLACE VIEW shared_prefix AS
WITH sumMap(p.by_tag.1, p.by_tag.2, p.by_tag.3) AS all_tags
SELECT
    service, min(p.first_at) AS first_at, max(p.last_at) AS last_at, sum(p.usd) AS usd, sum(p.calls) AS calls,
    uniqExactMerge(p.executions) AS executions,
    arrayMap(tag -> replaceOne(tag, '\0', '='), arrayFilter(
        (tag, part, tokens) -> if(usd > 0, part * 10 >= usd * 9, tokens * 10 >= unpriced_tokens * 9), all_tags.1, all_tags.2, all_tags.3)) AS tags,
    argMax(p.model, p.rank) AS model, argMax(p.tokens, p.rank) AS start_tokens, argMax(p.example, p.rank) AS example,
    argMax(p.tools_vary, p.rank) AS tools_vary, argMax(p.system_varies, p.rank) AS system_varies,
    argMax(p.variable.1, p.rank) AS variable_kind, argMax(p.variable.2, p.rank) AS variable_character,
    argMax(p.is_unmarked, p.rank) AS is_unmarked, sum(p.unpriced) AS unpriced_tokens
FROM
(
    SELECT
        service, toString(c.model) AS model, min(timestamp) AS first_at, max(timestamp) AS last_at, sum(c.usd) AS usd,
        sum(c.unpriced_tokens) AS unpriced, (usd, unpriced, start_hash) AS rank, count() AS calls, uniqExactState(execution_id) AS executions,
        sumMap(
            arrayMap((name, value) -> concat(name, '\0', value), mapKeys(tags), mapValues(tags)),
            arrayMap(name -> c.usd, mapKeys(tags)), arrayMap(name -> c.unpriced_tokens, mapKeys(tags))) AS by_tag,
        max(start_tokens) AS tokens, argMax(execution_id, (timestamp, execution_id)) AS example,
        -- What changes only from day to day, such as a date, is too rare to explain most misses.
        toBool(uniqExact(day, sent_tools_hash) > uniq(day)) AS tools_vary, toBool(uniqExact(day, sent_system_hash) > uniq(day)) AS system_varies,
        uniqExactForEach(arrayMap(each -> cityHash64(day, each.3), system_variables)) AS spellings,
        max(system_variables)[indexOf(spellings, arrayMax(spellings)) * (arrayMax(spellings) > uniq(day))] AS variable,
        toBool(avg(c.is_unmarked) > 0.5) AS is_unmarked
    FROM unshared_prefix_calls(
        project = {project:String}, since = {since:Date}, until = {until:Date}, service_tag = {service_tag:String},
        min_conversations = {min_conversations:UInt32}, unread_share = {unread_share:Float64}) AS c
    GROUP BY service, c.model, start_hash
) AS p
GROUP BY service;
