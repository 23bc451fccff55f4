-- What the rules that name a cheaper way find in each call of some slices, at its stored prices: the worker's burns, and
-- the cache misses after a pause, which the worker cannot see once it has forgotten the thread or if calls come out of
-- order. Those follow streams/rules/cache_miss.py. A day's rows depend on that day and the nine before it.
INSERT INTO summed_burns (version, project, day, execution_id, event_id, timestamp, rule, problem, detection_id, usd, saving_usd)
WITH
    (project, day) IN {slices:Array(Tuple(String, Date))} AS in_slices,
    9 AS days_back,
    toDecimal128('0.000000000001', 12) AS least_usd,
    -- The executions with a call that may have missed. Most calls follow the one just before them, and soon enough.
    suspects AS
    (
        SELECT project, day, execution_id
        FROM
        (
            SELECT
                project, day, execution_id, least(min(cache_seconds), 300) AS shortest,
                arraySort(groupArray((
                    toFloat64(timestamp), may_have_expired, opens_conversation, follows,
                    cityHash64(thread_hash, start_hash, follows, messages_hash), cityHash64(thread_hash, start_hash, follows, grew_from_hash)
                ))) AS calls
            FROM stored_events FINAL
            WHERE in_slices AND follows != 'no_prompt' AND project NOT IN {unjudged_projects:Array(String)}
            GROUP BY project, day, execution_id
            HAVING max(may_have_expired)
        )
        WHERE arrayExists(
            (call, before, first_at, lifetime) -> call.2 AND multiIf(
                call.4 = 'given', true,
                call.3, call.1 - first_at > lifetime,
                call.6 != before.5 OR call.1 - before.1 > lifetime),
            calls, arrayShiftRight(calls, 1), arrayWithConstant(length(calls), calls[1].1), arrayWithConstant(length(calls), shortest))
    ),
    -- Their calls. One that sets no lifetime keeps that of its thread, and a muted tag holds for the calls after it.
    threads AS
    (
        SELECT
            project, day, execution_id, id, timestamp, follows, thread_hash, start_hash, setup_hash, messages_hash,
            grew_from_hash, links, exchange, answered, previous, opens_conversation, model, model_key, cache_seconds,
            cache_needs_mark, cache_minimum_tokens, cache_slack_tokens, cache_longer_seconds, cache_read_tokens,
            cache_write_tokens, cache_write_1h_tokens, input_audio_tokens, price_parts,
            toInt64(assumeNotNull(input_tokens)) AS tokens, may_have_expired AND in_slices AS is_candidate,
            anyLastIf((day, cache_set_seconds), cache_set_seconds > 0) OVER thread AS set_lifetime,
            anyLastIf((day, cache_read_tokens + cache_write_tokens), NOT cache_unknown) OVER thread AS known_cached,
            project IN {muted_projects:Array(String)} OR day - days_back <= maxIf(day, notEmpty({muted_tags:Array(Tuple(String, String, String))})
                AND arrayExists(muted -> muted.1 = project AND tags[muted.2] = muted.3 AND mapContains(tags, muted.2), {muted_tags:Array(Tuple(String, String, String))})
            ) OVER thread AS is_muted
        FROM stored_events FINAL
        WHERE (project, day, execution_id) IN (SELECT project, day - back, execution_id FROM suspects ARRAY JOIN range(toUInt8(days_back + 1)) AS back)
            AND follows != 'no_prompt' AND (follows != 'given' OR may_have_expired)
            AND (cache_read_rate < input_rate OR input_cost_usd IS NULL)
        WINDOW thread AS (PARTITION BY project, execution_id, thread_hash, start_hash ORDER BY timestamp, id ROWS UNBOUNDED PRECEDING)
    ),
    -- A call offers keys to later calls, and looks for the latest earlier call that offered each of its own. A key is
    -- (hash, offers, looks, sort, tokens), where the sort is 1 for counts, 2 for signs of an edited history, 3 for a link
    -- of the messages, and 4 for the first link under the same tools and system prompt.
    matches AS
    (
        SELECT
            project, day, execution_id, id, timestamp, follows, thread_hash, setup_hash, model, tokens, is_muted, price_parts,
            cache_needs_mark, cache_minimum_tokens, cache_slack_tokens, cache_longer_seconds, cache_read_tokens,
            cache_write_tokens, cache_write_1h_tokens, input_audio_tokens, previous,
            key.4 AS sort, key.5 AS shared_tokens,
            anyLastIf(
                CAST(
                    (day, toFloat64(timestamp), model, model_key, tokens, known_cached, set_lifetime, cache_seconds, start_hash, setup_hash, messages_hash),
                    'Tuple(day Date, at Float64, model String, model_key String, tokens Int64, cached Tuple(Date, UInt64), lifetime Tuple(Date, UInt32),
                        usual_seconds UInt32, start_hash UInt64, setup_hash UInt32, messages_hash UInt32)'),
                key.2
            ) OVER (PARTITION BY project, execution_id, thread_hash, key.1 ORDER BY timestamp, id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS last,
            last.start_hash = start_hash AS has_own_start, last.model_key = model_key AS has_own_model,
            -- As `Kinship`: 1 is a branch, 2 counts, 3 edited and 4 grown.
            multiIf(
                follows = 'given', 2,
                last.day < if(opens_conversation, day, day - days_back) OR last.tokens = 0, 0,
                sort = 1, if(thread_hash != 0 OR tokens >= 0.9 * last.tokens, 2, 0),
                sort = 2, if(last.messages_hash = messages_hash, 0, 3),
                sort = 3 AND key.6 = last.messages_hash AND grew_from_hash != 0 AND shared_tokens <= history_tokens, 4,
                NOT has_own_start OR last.model != model, 0,
                key.6 = last.messages_hash, 4,
                1) AS kinship,
            arrayFirst(link -> link.1 = grew_from_hash, links).2 AS history_tokens
        FROM threads
        ARRAY JOIN multiIf(
            follows = 'given', [(cityHash64(id), false, true, 1, toUInt64(0), toUInt32(0))],
            follows != 'messages', arrayMap(hash -> (hash, true, true, 1, toUInt64(0), toUInt32(0)), arrayDistinct([0, start_hash])),
            arrayConcat(
                arrayMap(link -> (toUInt64(link.1), true, true, 3, link.2, link.1), links),
                [(cityHash64(links[1].1, start_hash), true, true, 4, links[1].2, links[1].1)],
                arrayMap(
                    sign -> (sign.1, sign.2, NOT sign.2 AND grew_from_hash != 0, 2, toUInt64(0), toUInt32(0)),
                    arrayFilter(sign -> sign.3, [
                        (cityHash64(exchange.1, exchange.2), true, exchange.2 != 0),
                        (cityHash64(answered.1, answered.2), false, answered.2 != 0),
                        (cityHash64(links[1].1, exchange.1), true, true),
                        (cityHash64(links[1].1, answered.1), false, answered.1 != 0),
                        (cityHash64(links[1].1, exchange.2), true, exchange.2 != 0),
                        (cityHash64(links[1].1, answered.2), false, answered.2 != 0)])))) AS key
        WHERE key.2 OR is_candidate
        QUALIFY is_candidate AND key.3 AND kinship > 0
    ),
    -- The closest of them. Agents that take turns over one history each have a cache of their own.
    closest AS
    (
        SELECT
            *,
            sort = 4 AND last.tokens <= tokens
                AND max(kinship = 4 AND NOT has_own_start) OVER call AND NOT max(kinship > 1 AND has_own_start) OVER call AS took_turns,
            -- A request that was followed is no longer the end of its thread.
            kinship = 3 AND last.at < max(last.at * (sort = 3 AND shared_tokens >= history_tokens)) OVER call AS is_passed
        FROM matches
        WINDOW call AS (PARTITION BY project, day, execution_id, id)
        ORDER BY is_passed, took_turns DESC, (kinship > 1 AND has_own_start, kinship, shared_tokens, last.at) DESC
        LIMIT 1 BY project, day, execution_id, id
    ),
    misses AS
    (
        SELECT
            project, day, execution_id, id, timestamp, price_parts, input_audio_tokens,
            follows = 'given' AS is_given,
            if(is_given, previous.1, toFloat64(timestamp) - last.at) AS pause,
            if(is_given, toInt64(previous.3), last.tokens) AS sent,
            toInt64(multiIf(is_given, previous.4, last.cached.1 >= day - days_back, last.cached.2, 0)) AS cached,
            multiIf(is_given, previous.5, last.lifetime.1 >= day - days_back, last.lifetime.2, last.usual_seconds) AS lifetime,
            least(tokens, multiIf(
                kinship = 4 OR took_turns, sent,
                kinship = 1, least(toInt64(shared_tokens), sent),
                tokens < 0.8 * sent, 0,
                kinship = 3, least(toInt64(history_tokens), sent),
                is_given, if(cache_needs_mark AND cached > 0, cached, sent),
                thread_hash != 0 OR follows = 'stored_history' OR (cached > 0 AND NOT cache_needs_mark), sent,
                cached)) AS reusable,
            reusable - toInt64(cache_read_tokens) AS missed,
            greatest(toInt64(cache_write_tokens) - missed, 0) AS written,
            toInt64(least(cache_write_1h_tokens, cache_write_tokens)) AS hourly,
            CAST([0, 0, 0, missed, toInt64(cache_write_tokens) - written, hourly - least(hourly, written)], 'Array(Float64)') AS share,
            if(
                pause <= cache_longer_seconds AND model = if(is_given, previous.2, last.model) AND NOT is_muted,
                arrayPushBack(arrayPopBack(share), toFloat64(hourly - written)), []) AS saving_share
        FROM closest
        WHERE reusable >= cache_minimum_tokens AND missed >= cache_slack_tokens AND (is_given OR has_own_model)
            AND NOT (cache_needs_mark AND cached > 0 AND cache_read_tokens >= cached)
            -- A day is only a maximum. Within it, a pause of over an hour explains a miss that nothing else does.
            AND (pause > lifetime OR is_given OR (lifetime = 86400 AND pause > 3600 AND (
                setup_hash = 0 OR last.setup_hash = 0
                OR (setup_hash = last.setup_hash AND kinship != 3 AND (cached > 0 OR NOT cache_needs_mark)))))
            AND (project, day, execution_id, id) NOT IN (
                SELECT project, day, execution_id, event_id FROM stored_burns
                WHERE in_slices AND rule = 'cache_miss' AND problem != 'cache_miss:expired')
    ),
    -- Of two answers for one call and problem, the higher rank counts. Only the worker knows the rates of audio.
    found AS
    (
        SELECT
            toString(project) AS project, day, execution_id, event_id, timestamp, toString(rule) AS rule, toString(problem) AS problem,
            detection_id, 1 AS rank, judged_usd, judged_saving_usd, share, saving_share, cost, first_cost, price_parts, rounding_usd
        FROM
        (
            SELECT
                project, day, execution_id, id AS event_id, timestamp, ifNull(cost_usd, 0) AS cost,
                ifNull(first_cost_usd, cost) AS first_cost, price_parts, rounding_usd
            FROM stored_events FINAL
            WHERE in_slices AND (project, day, execution_id) IN (SELECT project, day, execution_id FROM stored_burns WHERE in_slices)
        ) AS calls
        JOIN
        (
            SELECT
                project, day, execution_id, event_id, rule, problem, detection_id, usd AS judged_usd,
                saving_usd AS judged_saving_usd, share, saving_share
            FROM stored_burns FINAL
            WHERE in_slices
        ) AS burns USING (project, day, execution_id, event_id)
        UNION ALL
        SELECT
            project, day, execution_id, id, timestamp, 'cache_miss', 'cache_miss:expired', '', if(input_audio_tokens > 0, 0, 2),
            0, 0, share, saving_share, 0, 0, price_parts, 0
        FROM misses
    ),
    -- Dollars without a share follow the call's cost.
    priced AS
    (
        SELECT
            project, day, execution_id, event_id, timestamp, rule, problem, detection_id, rank,
            least(greatest(arrayDotProduct(arrayResize(share, 6), price_parts), 0), price_parts[1]) AS share_usd,
            least(greatest(arrayDotProduct(arrayResize(saving_share, 6), price_parts), 0), share_usd) AS saving_share_usd,
            multiIf(
                empty(share) AND first_cost = 0, judged_usd,
                empty(share), toDecimal128(toDecimal256(least(judged_usd, first_cost), 12) * cost / greatest(first_cost, least_usd), 12),
                abs(share_usd - toFloat64(judged_usd)) <= rounding_usd, judged_usd,
                toDecimal128(share_usd + 5e-13, 12)) AS burn,
            multiIf(
                empty(share) AND first_cost = 0, judged_saving_usd,
                empty(share), toDecimal128(toDecimal256(least(judged_saving_usd, first_cost), 12) * cost / greatest(first_cost, least_usd), 12),
                abs(saving_share_usd - toFloat64(judged_saving_usd)) <= rounding_usd, judged_saving_usd,
                toDecimal128(saving_share_usd + 5e-13, 12)) AS saving
        FROM found
    )
-- A call that was read again keeps one row for a problem.
SELECT
    {version:UInt64}, project, day, execution_id, event_id, min(timestamp), rule, problem,
    argMax(detection_id, (detection_id != '', saving, detection_id)), max((rank, burn)).2 AS usd, max((rank, saving)).2
FROM priced
GROUP BY project, day, execution_id, event_id, rule, problem
HAVING usd > 0
