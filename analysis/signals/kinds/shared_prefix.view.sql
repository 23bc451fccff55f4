-- Each call that may open a conversation, beside the one before it with the same template.
-- It is a view of its own because ClickHouse 25.8 and 26.3 take seconds to plan it within the next.
CREATE OR REPLACE VIEW compared_starts AS
WITH
    project = {project:String} AND day BETWEEN {since:Date} AND {until:Date} AND start_hash != 0
        AND start_tokens >= cache_minimum_tokens AND NOT cache_unknown
        AND if(input_cost_usd IS NULL, cache_needs_mark OR provider NOT IN ('aws', 'cohere'), cache_read_rate < input_rate) AS can_cache,
    cityHash64(day, start_hash) AS start,
    cityHash64(day, execution_id, start_hash) AS thread,
    toFloat64(timestamp) AS sent_at,
    -- No cache expires between two calls of one slot, so slots are sorted in place of calls.
    intDiv(
        toUnixTimestamp64Micro(timestamp),
        greatest(assumeNotNull((SELECT min(cache_seconds) FROM stored_events WHERE can_cache)) * 1000000, 1)) AS slot,
    -- Starts have one template if the six of their eight samples that are commonest that day are the same. A sample
    -- that few others have comes from a varying stretch. A start without samples is a template of its own.
    templates AS
    (
        SELECT
            template_start, any(executions) AS start_executions,
            arraySlice(arrayReverseSort(groupArray((holders, sample))), 1, 6) AS commonest,
            if(count() < 8, template_start, cityHash64(any(day), arraySort(commonest.2))) AS template,
            arrayFilter(
                each -> each.1 < least(commonest[-1].1, greatest(2, intDiv(commonest[-1].1, 10))), groupArray((holders, place))).2 AS varying
        FROM
        (
            SELECT template_start, day, executions, sample, place, count() OVER (PARTITION BY day, sample) AS holders
            FROM
            (
                SELECT start AS template_start, day, uniqExact(execution_id) AS executions, emptyArrayToSingle(max(start_samples)) AS samples
                FROM stored_events FINAL
                WHERE can_cache
                GROUP BY template_start, day
            )
            ARRAY JOIN samples AS sample, arrayEnumerate(samples) AS place
        )
        GROUP BY template_start
    ),
    -- A chain is a run of calls that each came within the cache's lifetime of the one before.
    -- An entry exists only once a reply has begun, so calls that start together all miss.
    chains AS
    (
        SELECT
            slot_prefix, slot_template, slot_number, lifetime, starts, min(answered_at) OVER (PARTITION BY slot_prefix, chain) AS warm_from
        FROM
        (
            SELECT *, countIf(pause > lifetime) OVER (PARTITION BY slot_prefix ORDER BY first_at, first_id) AS chain
            FROM
            (
                SELECT
                    cityHash64(tags[{service_tag:String}], model, template) AS slot_prefix, any(template) AS slot_template,
                    slot AS slot_number, cache_seconds AS lifetime,
                    groupUniqArray((cityHash64(tags[{service_tag:String}], model, start), start_executions, varying)) AS starts,
                    min(sent_at) AS first_at, min((timestamp, id)).2 AS first_id,
                    min(sent_at + if(ifNull(duration_seconds, 0) > 0, ifNull(duration_seconds, 0), 1)) AS answered_at,
                    first_at - max(max(sent_at)) OVER (
                        PARTITION BY slot_prefix ORDER BY first_at, first_id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS pause
                FROM stored_events FINAL
                JOIN templates ON template_start = start
                WHERE can_cache
                GROUP BY slot_prefix, slot_number, lifetime
            )
        )
    ),
    earliest_calls AS
    (
        SELECT
            day, timestamp, execution_id, id, tags, model, start_hash, start_tokens, sent_tools_hash, sent_system_hash, system_variables,
            system_chain, system_length, system_tokens, input_cost_usd, input_rate, cache_read_rate, cache_write_rate, cache_write_1h_rate,
            cache_read_tokens, cache_write_tokens, cache_write_1h_tokens, cache_needs_mark, cache_minimum_tokens, cache_slack_tokens,
            cache_seconds, opens_conversation, tags[{service_tag:String}] AS service, cityHash64(service, model, start) AS call_start,
            slot AS call_slot, thread AS call_thread
        FROM stored_events FINAL
        WHERE can_cache AND (opens_conversation OR (thread, timestamp) IN (
            SELECT thread, min(timestamp) FROM stored_events FINAL WHERE can_cache GROUP BY thread))
    )
SELECT
    day, timestamp, execution_id, id, service, tags, model, start_hash, start_tokens, sent_tools_hash, sent_system_hash,
    system_variables, system_chain, system_length, system_tokens, call_start, slot_prefix AS prefix,
    input_cost_usd, input_rate, cache_read_rate, cache_read_tokens, cache_write_tokens,
    cache_needs_mark, cache_minimum_tokens, cache_slack_tokens,
    toFloat64(greatest(if(cache_write_1h_tokens > 0, cache_write_1h_rate, cache_write_rate) - input_rate, 0)) AS premium_rate,
    sent_at >= warm_from AS is_in_chain,
    -- An agent that takes over a history has a start of its own, which many executions use.
    opens_conversation OR 1 = row_number() OVER (
        PARTITION BY if(start_executions >= {min_conversations:UInt32}, call_thread, cityHash64(execution_id, slot_template))
        ORDER BY timestamp, id) AS is_first,
    lagInFrame(sent_tools_hash, 1, sent_tools_hash) OVER in_turn != sent_tools_hash AS tools_changed,
    lagInFrame(start_hash, 1, start_hash) OVER in_turn != start_hash AS start_changed,
    lagInFrame(system_chain, 1, system_chain) OVER in_turn AS chain_before,
    sent_at - lagInFrame(sent_at) OVER (PARTITION BY slot_prefix, sent_system_hash ORDER BY timestamp, id) > lifetime AS is_new,
    -- A prompt that was itself sent within the lifetime is not missed because it varies.
    is_new AND lagInFrame(sent_system_hash, 1, sent_system_hash) OVER in_turn != sent_system_hash AS system_changed,
    -- What varies is as long as the share of samples that do, and no shorter than the excess over the shortest prompt.
    greatest(
        least(avg(length(varying)) OVER template_calls / 8 * start_tokens, toFloat64(system_tokens)),
        system_tokens * (1 - minIf(system_length, system_length > 0) OVER template_calls / greatest(system_length, 1)),
        0) AS varying_tokens,
    NOT hasAll(varying, [7, 8]) AS has_steady_end
FROM earliest_calls
JOIN
(
    SELECT
        slot_prefix, slot_template, slot_number, lifetime, warm_from,
        member.1 AS slot_start, member.2 AS start_executions, member.3 AS varying
    FROM chains
    ARRAY JOIN starts AS member
) AS members ON slot_start = call_start AND slot_number = call_slot AND lifetime = cache_seconds
WINDOW in_turn AS (PARTITION BY slot_prefix ORDER BY timestamp, id), template_calls AS (PARTITION BY slot_prefix);

-- First calls of conversations that start with the tools and system prompt of a call shortly before, or would but for
-- a varying stretch, and did not read them from the cache. `usd` is what reading them would save, less its share of the writes.
-- Each day is judged alone, so that healthy weeks cannot hide a broken one.
-- A call without rates has no dollars, and `unpriced_tokens` in their place. One that does not say what it read is left out.
CREATE OR REPLACE VIEW unshared_prefix_calls AS
WITH
    -- A common start that mostly recurs in time is an agent of its own, whose first call another's cannot have warmed.
    first_calls AS
    (
        SELECT
            *, count() OVER same >= {min_conversations:UInt32} AS is_common,
            is_in_chain AND NOT (start_changed AND is_new AND is_common AND avg(is_new) OVER same < 0.5) AS is_warm
        FROM compared_starts(
            project = {project:String}, since = {since:Date}, until = {until:Date}, service_tag = {service_tag:String},
            min_conversations = {min_conversations:UInt32})
        WHERE is_first
        WINDOW same AS (PARTITION BY call_start)
    ),
    -- The next steps stay apart because ClickHouse 25.8 takes seconds to plan aliases that are nested deeply.
    -- The first stretch that differs, as in schemas/hashes.py. Without one, both ends are 0.
    placed_calls AS
    (
        SELECT
            *,
            if(system_chain = '' OR chain_before = '', 0, arrayFirst(
                n -> substring(system_chain, 2 * n - 1, 2) != substring(chain_before, 2 * n - 1, 2),
                range(1, intDiv(length(system_chain), 2) + 1))) AS stretch,
            toUInt64(if(stretch < 2, 0, least(32 * pow(1.5, stretch - 2) + 1e-6, toFloat64(system_length)))) AS from_character,
            toUInt64(if(stretch < 1, 0, least(32 * pow(1.5, stretch - 1) + 1e-6, toFloat64(system_length)))) AS to_character,
            is_new AND stretch > 0 AND NOT tools_changed AS breaks_in_system,
            greatest(start_tokens - cache_read_tokens - varying_tokens, 0) AS short_by
        FROM first_calls
    ),
    measured_calls AS
    (
        SELECT
            *,
            cache_needs_mark AND cache_read_tokens + cache_write_tokens = 0 AS is_unmarked,
            -- A provider that needs no mark could have read the text before the stretch as it is.
            system_tokens * from_character / greatest(system_length, 1) AS head,
            breaks_in_system AND NOT cache_needs_mark AND head >= cache_minimum_tokens AND cache_read_tokens * 2 < head AS is_head_unread,
            has_steady_end AND to_character < 0.9 * system_length AS has_text_behind,
            -- The start's size is an estimate, so a read of half of it or more falls short only if a change explains that.
            cache_read_tokens * 2 < start_tokens
                OR (breaks_in_system AND has_text_behind AND short_by * 5 > start_tokens AND short_by >= cache_slack_tokens) AS is_unread,
            if(is_unread, toUInt64(round(short_by)), 0) AS unread
        FROM placed_calls
    ),
    priced_calls AS
    (
        SELECT
            *,
            least(cache_write_tokens, unread) AS written,
            if(is_warm, unread * toFloat64(input_rate - cache_read_rate) + written * premium_rate, 0) AS gain,
            if(is_warm AND input_cost_usd IS NULL, unread, 0) AS unpriced_tokens,
            if(is_warm, 0, (unread - written) * premium_rate) AS premium,
            gain > 0 OR unpriced_tokens > 0 AS is_missed
        FROM measured_calls
    )
SELECT
    day, timestamp, execution_id, id, service, tags, model, start_hash, start_tokens, sent_tools_hash, sent_system_hash,
    system_variables, is_unmarked, toDecimal128(round(gain * (1 - all_premiums / greatest(all_gains, 1e-30)), 10), 12) AS usd,
    unpriced_tokens, prefix, tools_changed, system_changed, from_character, to_character, is_head_unread
FROM
(
    SELECT
        *,
        sum(gain) OVER alike AS all_gains, sum(premium) OVER alike AS all_premiums, count() OVER alike AS conversations,
        countIf(unread > 0) OVER alike AS unread_calls,
        countIf(is_missed) OVER alike / greatest(countIf(is_warm) OVER alike, 1) AS unread_share
    FROM
    (
        SELECT *, countIf(is_missed) OVER same / greatest(countIf(is_warm) OVER same, 1) >= {unread_share:Float64} AS is_often_missed
        FROM priced_calls
        WINDOW same AS (PARTITION BY call_start)
    )
    -- A start that is common enough is judged by itself, so that a healthy one cannot hide others of its template.
    WHERE is_often_missed OR NOT is_common
    WINDOW alike AS (PARTITION BY prefix)
)
WHERE ((gain > 0 AND all_gains > all_premiums) OR unpriced_tokens > 0) AND conversations >= {min_conversations:UInt32}
    AND (is_common OR unread_share >= {unread_share:Float64}) AND unread_calls > 1;

-- Those calls, summed for each day and prefix. `latest` describes the last five, or those of the last minute if they
-- are more. One change among them may be a release, so it takes two to say that something varies.
CREATE OR REPLACE VIEW unshared_prefix_days AS
WITH
    arrayMap((name, value) -> concat(name, '\0', value), mapKeys(tags), mapValues(tags)) AS names,
    least(countIf(is_recent), 2) AS enough,
    toBool(countIf(is_recent AND system_changed) >= enough) AS system_varies,
    uniqExactForEachIf(system_variables.3, is_recent) AS spellings,
    system_varies AND uniqExactIf(start_hash, is_recent) = 1 AND arrayMax(spellings) > 1 AS only_variables_vary,
    argMax(system_variables, (timestamp, id))[indexOf(spellings, arrayMax(spellings)) * only_variables_vary] AS variable,
    minIf((from_character, to_character), is_recent AND to_character > 0) AS stretch
SELECT
    day, service, prefix, min(timestamp) AS first_at, max(timestamp) AS last_at, sum(c.usd) AS usd,
    toUnixTimestamp64Micro(minIf(timestamp, is_recent)) AS recent_from,
    sum(c.unpriced_tokens) AS unpriced_tokens, argMax(execution_id, (timestamp, execution_id)) AS example,
    sumMap(names, arrayMap(name -> c.usd, names), arrayMap(name -> c.unpriced_tokens, names)) AS by_tag,
    groupArray((execution_id, id, c.usd)) AS calls, groupUniqArray(cityHash64(execution_id)) AS executions,
    (
        toString(any(model)), maxIf(start_tokens, is_recent), toBool(countIf(is_recent AND tools_changed) >= enough), system_varies,
        variable.1, variable.2, toBool(avgIf(is_unmarked, is_recent) > 0.5), stretch.1 * system_varies, stretch.2 * system_varies,
        toBool(system_varies AND avgIf(is_head_unread, is_recent) > 0.5)) AS latest
FROM
(
    SELECT *, row_number() OVER backwards <= 5 OR timestamp > max(timestamp) OVER backwards - INTERVAL 1 MINUTE AS is_recent
    FROM unshared_prefix_calls(
        project = {project:String}, since = {since:Date}, until = {until:Date}, service_tag = {service_tag:String},
        min_conversations = {min_conversations:UInt32}, unread_share = {unread_share:Float64})
    WINDOW backwards AS (PARTITION BY prefix ORDER BY timestamp DESC, id DESC)
) AS c
GROUP BY day, service, prefix;

-- One row for each service that has such calls. The columns from `model` on describe the costliest prefix that is still
-- in use, which is one that was missed during the latest calls of the prefix that was missed last.
CREATE OR REPLACE VIEW shared_prefix AS
WITH sumMap(p.by_tag) AS all_tags, argMax((p.latest, p.example), (is_in_use, p.usd, p.unpriced_tokens, p.prefix)) AS chosen, chosen.1 AS d
SELECT
    service, min(p.first_at) AS first_at, max(p.last_at) AS last_at, sum(p.usd) AS usd, sum(length(p.calls)) AS calls,
    uniqExactArray(p.executions) AS executions,
    arrayMap(tag -> replaceOne(tag, '\0', '='), arrayFilter(
        (tag, part, tokens) -> if(usd > 0, part * 10 >= usd * 9, tokens * 10 >= unpriced_tokens * 9), all_tags.1, all_tags.2, all_tags.3)) AS tags,
    d.1 AS model, d.2 AS start_tokens, chosen.2 AS example, d.3 AS tools_vary, d.4 AS system_varies, d.5 AS variable_kind,
    d.6 AS variable_character, d.7 AS is_unmarked, sum(p.unpriced_tokens) AS unpriced_tokens, d.8 AS from_character, d.9 AS to_character,
    d.10 AS is_head_unread
FROM
(
    SELECT *, toUnixTimestamp64Micro(last_at) >= argMax(recent_from, (last_at, prefix)) OVER (PARTITION BY service) AS is_in_use
    FROM unshared_prefix_days(
        project = {project:String}, since = {since:Date}, until = {until:Date}, service_tag = {service_tag:String},
        min_conversations = {min_conversations:UInt32}, unread_share = {unread_share:Float64})
) AS p
GROUP BY service;
