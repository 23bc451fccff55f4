-- What the rules that name a cheaper way find in each call of some slices, at its stored prices: the worker's burns, and
-- the cache misses after a pause, which the worker cannot see once it has forgotten the thread or if calls come out of
-- order. Those follow streams/rules/cache_miss.py. A day's rows depend on that day and the nine before it.
INSERT INTO summed_burns (version, project, day, execution_id, event_id, timestamp, rule, problem, detection_id, usd, saving_usd)
WITH
    (project, day) IN {slices:Array(Tuple(String, Date))} AS in_slices,
    9 AS days_back,
    toDecimal128('0.000000000001', 12) AS least_usd,
    -- The executions with a call that may have missed, also in the worker's eyes.
    -- Most calls follow the one just before them, and soon enough.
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
        UNION ALL
        SELECT project, day, execution_id FROM stored_burns WHERE in_slices AND problem = 'cache_miss:expired'
    ),
    -- Their calls. One that sets no lifetime keeps that of its thread, and a muted tag holds for the calls after it.
    threads AS
    (
        SELECT
            project, day, execution_id, id, timestamp, follows, thread_hash, start_hash, setup_hash, messages_hash,
            grew_from_hash, model, model_key, previous, price_parts, cache_needs_mark, cache_minimum_tokens,
            cache_slack_tokens, cache_longer_seconds, cache_read_tokens, cache_write_tokens, cache_write_1h_tokens,
            input_audio_tokens, assumeNotNull(input_tokens) AS tokens, may_have_expired AND in_slices AS is_candidate,
            if(opens_conversation, day, day - days_back) AS first_day,
            arrayFirst(link -> link.1 = grew_from_hash, links).2 AS history_tokens,
            project IN {muted_projects:Array(String)} OR day - days_back <= maxIf(day, arrayExists(
                muted -> muted.1 = project AND mapContains(tags, muted.2) AND tags[muted.2] = muted.3,
                {muted_tags:Array(Tuple(String, String, String))})) OVER thread AS is_muted,
            CAST(
                (
                    day, toFloat64(timestamp), model, model_key, assumeNotNull(input_tokens), start_hash, setup_hash, messages_hash,
                    anyLastIf((day, cache_read_tokens + cache_write_tokens), NOT cache_unknown) OVER thread,
                    anyLastIf((day, cache_lifetime_seconds), sets_lifetime) OVER thread, cache_lifetime_seconds
                ),
                'Tuple(day Date, at Float64, model String, model_key String, tokens UInt64, start_hash UInt64, setup_hash UInt32,
                    messages_hash UInt32, cached Tuple(Date, UInt64), lifetime Tuple(Date, UInt32), usual_seconds UInt32)') AS as_earlier,
            -- A call offers keys to later calls, and looks for the latest earlier call that offered each of its own.
            -- Each is a hash, whether it offers, whether it looks, what it stands for, and the tokens up to there.
            multiIf(
                follows = 'given', [(cityHash64(id), false, true, 'counts', 0)],
                follows != 'messages', arrayMap(hash -> (hash, true, true, 'counts', 0), arrayDistinct([0, start_hash])),
                arrayConcat(
                    arrayMap(link -> (link.1, true, true, 'link', link.2), links),
                    [(cityHash64(links[1].1, start_hash), true, true, 'start', links[1].2)],
                    -- Two of three signs show an edited history: the first message, the last message and the reply.
                    arrayMap(
                        (one, other, offers) -> (cityHash64(one, other), offers AND other != 0, NOT offers AND other != 0, 'signs', 0),
                        [exchange.1, links[1].1, links[1].1, answered.1, links[1].1, links[1].1],
                        [exchange.2, exchange.1, exchange.2, answered.2, answered.1, answered.2],
                        [true, true, true, false, false, false]))) AS keys
        FROM stored_events FINAL
        WHERE (project, day, execution_id) IN (SELECT project, day - back, execution_id FROM suspects ARRAY JOIN range(days_back + 1) AS back)
            AND follows != 'no_prompt' AND (follows != 'given' OR may_have_expired)
            AND (cache_read_rate < input_rate OR input_cost_usd IS NULL)
        WINDOW thread AS (PARTITION BY project, execution_id, thread_hash, start_hash ORDER BY timestamp, id ROWS UNBOUNDED PRECEDING)
    ),
    looked_up AS
    (
        SELECT
            * EXCEPT (keys, as_earlier), key.1 AS hash, key.3 AND is_candidate AS looks, key.4 AS sort, key.5 AS shared_tokens,
            anyLastIf(as_earlier, key.2) OVER (
                PARTITION BY project, execution_id, thread_hash, key.1 ORDER BY timestamp, id
                ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS last
        FROM threads
        ARRAY JOIN arrayFilter(key -> key.2 OR (key.3 AND is_candidate), keys) AS key
    ),
    -- As `Kinship`: 1 is a branch, 2 counts, 3 edited and 4 grown.
    matches AS
    (
        SELECT
            *, last.start_hash = start_hash AS has_own_start,
            multiIf(
                sort = 'counts', 2 * (follows = 'given' OR thread_hash != 0 OR tokens >= 0.9 * last.tokens),
                sort = 'signs', 3 * (last.messages_hash != messages_hash),
                hash = last.messages_hash AND shared_tokens <= history_tokens, 4,
                last.start_hash != start_hash OR last.model != model, 0,
                if(hash = last.messages_hash, 4, 1)) AS kinship
        FROM looked_up
        WHERE looks AND (follows = 'given' OR (last.day >= first_day AND last.tokens > 0))
    ),
    -- Agents that take turns over one history each have a cache of their own. A request that another has followed is
    -- no longer the end of its thread.
    closest AS
    (
        SELECT
            project, day, execution_id, id, timestamp, price_parts, input_audio_tokens, kinship, cache_needs_mark,
            cache_minimum_tokens, cache_slack_tokens, cache_read_tokens, cache_write_tokens, cache_write_1h_tokens,
            follows = 'given' AS is_given,
            thread_hash != 0 OR follows = 'stored_history' AS is_one_thread,
            is_given OR last.model_key = model_key AS has_own_model,
            if(model = if(is_given, previous.2, last.model) AND NOT is_muted, cache_longer_seconds, 0) AS longer_seconds,
            setup_hash != 0 AND last.setup_hash != 0 AS has_setups, setup_hash = last.setup_hash AS has_own_setup,
            if(is_given, previous.1, toFloat64(timestamp) - last.at) AS pause,
            tokens, if(is_given, previous.3, last.tokens) AS sent, if(kinship = 3, history_tokens, shared_tokens) AS alike,
            multiIf(is_given, previous.4, last.cached.1 >= day - days_back, last.cached.2, 0) AS cached,
            multiIf(is_given, previous.5, last.lifetime.1 >= day - days_back, last.lifetime.2, last.usual_seconds) AS lifetime,
            sort = 'start' AND last.tokens <= tokens AND max((kinship > 1 AND has_own_start, kinship)) OVER call = (0, 4) AS took_turns
        FROM matches
        WHERE kinship > 0
        WINDOW call AS (PARTITION BY project, day, execution_id, id)
        ORDER BY
            kinship = 3 AND last.at < max(last.at * (shared_tokens >= history_tokens)) OVER call,
            (took_turns, kinship > 1 AND has_own_start, kinship, shared_tokens, last.at) DESC
        LIMIT 1 BY project, day, execution_id, id
    ),
    expired AS
    (
        SELECT
            project, day, execution_id, id, timestamp, price_parts, input_audio_tokens, cache_minimum_tokens,
            cache_slack_tokens, cache_read_tokens, cache_write_tokens, pause <= longer_seconds AS has_fix,
            NOT is_given AND pause <= if(lifetime = 86400, 3600, lifetime) AS is_in_time,
            least(cache_write_1h_tokens, cache_write_tokens) AS hourly,
            least(tokens, multiIf(
                kinship = 4 OR took_turns, sent,
                kinship > 1 AND tokens < 0.8 * sent, 0,
                kinship != 2, least(alike, sent),
                is_given, if(cache_needs_mark AND cached > 0, cached, sent),
                is_one_thread OR (cached > 0 AND NOT cache_needs_mark), sent,
                cached)) - cache_read_tokens AS missed
        FROM closest
        WHERE has_own_model AND NOT (cache_needs_mark AND cached > 0 AND cache_read_tokens >= cached)
            -- A day is only a maximum. Within it, a pause of over an hour explains a miss that nothing else does.
            AND (is_in_time OR pause > lifetime OR is_given OR (lifetime = 86400 AND (
                NOT has_setups OR (has_own_setup AND kinship != 3 AND (cached > 0 OR NOT cache_needs_mark)))))
    ),
    -- A call that came in time gets no dollars. The worker may have seen a pause, which a late call has filled.
    misses AS
    (
        SELECT
            project, day, execution_id, id AS event_id, timestamp, input_audio_tokens,
            greatest(toInt64(cache_write_tokens) - missed, 0) AS written,
            missed * price_parts[4] + (cache_write_tokens - written) * price_parts[5] AS as_read,
            toDecimal128((NOT is_in_time) * greatest(as_read + greatest(hourly - written, 0) * price_parts[6], 0) + 5e-13, 12) AS burn,
            toDecimal128((has_fix AND NOT is_in_time) * greatest(as_read + (hourly - written) * price_parts[6], 0) + 5e-13, 12) AS saving
        FROM expired
        WHERE is_in_time OR (missed + cache_read_tokens >= cache_minimum_tokens AND missed >= cache_slack_tokens)
    ),
    -- The worker's burns. Dollars without a share follow the call's cost.
    judged AS
    (
        SELECT
            project, day, execution_id, event_id, timestamp, rule, problem, detection_id,
            least(greatest(arrayDotProduct(arrayResize(share, 6), price_parts), 0), price_parts[1]) AS share_usd,
            arrayMap(
                (published, priced) -> multiIf(
                    notEmpty(share), if(abs(priced - toFloat64(published)) <= rounding_usd, published, toDecimal128(priced + 5e-13, 12)),
                    first_cost = 0, published,
                    toDecimal128(toDecimal256(least(published, first_cost), 12) * cost / greatest(first_cost, least_usd), 12)),
                [usd, saving_usd],
                [share_usd, least(greatest(arrayMin(each -> arrayDotProduct(each, price_parts), saving_shares), 0), share_usd)]) AS amounts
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
            SELECT project, day, execution_id, event_id, rule, problem, detection_id, usd, saving_usd, share, saving_shares
            FROM stored_burns FINAL
            WHERE in_slices
        ) AS burns USING (project, day, execution_id, event_id)
    )
-- A call that was read again keeps one row for a problem. Of two answers, the higher rank counts: the refresh has seen
-- the calls in order, but only the worker knows the rates of audio.
SELECT
    {version:UInt64}, project, day, execution_id, event_id, min(timestamp), rule, problem,
    argMax(detection_id, (detection_id != '', saving, detection_id)), max((rank, burn)).2 AS usd, max((rank, saving)).2
FROM
(
    SELECT project, day, execution_id, event_id, timestamp, rule, problem, detection_id, 1 AS rank, amounts[1] AS burn, amounts[2] AS saving
    FROM judged
    UNION ALL
    SELECT project, day, execution_id, event_id, timestamp, 'cache_miss', 'cache_miss:expired', '', if(input_audio_tokens > 0, 0, 2), burn, saving
    FROM misses
    WHERE (project, day, execution_id, event_id) NOT IN (
        SELECT project, day, execution_id, event_id FROM stored_burns
        WHERE in_slices AND rule = 'cache_miss' AND problem != 'cache_miss:expired')
)
GROUP BY project, day, execution_id, event_id, rule, problem
HAVING usd > 0
