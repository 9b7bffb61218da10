-- The queries that release 0.1.0 documented. They must run on every version of the SQLite export.
SELECT label, category, count(*) AS launches, sum(duration_ns) / 1e6 AS ms
FROM gpu_events WHERE rank = 0 AND stage = 'decode'
GROUP BY name ORDER BY ms DESC LIMIT 10;

SELECT rank, step, stage, batch, span_ns / 1e6 AS ms, (idle_host_ns + idle_sync_ns) / 1e6 AS waiting_ms
FROM steps ORDER BY waiting_ms DESC LIMIT 10;

SELECT o.name, o.input_dims, count(*) AS kernels, avg(g.duration_ns) / 1e3 AS mean_us
FROM gpu_events g JOIN launches l ON l.id = g.launch_id JOIN operators o ON o.id = l.operator_id
WHERE g.category = 'gemm' GROUP BY 1, 2 ORDER BY sum(g.duration_ns) DESC;

SELECT rank, sum(duration_ns) FILTER (WHERE category != 'communication') / 1e6 AS compute_ms,
       sum(duration_ns) FILTER (WHERE category = 'communication') / 1e6 AS communication_ms
FROM gpu_events GROUP BY rank;

SELECT location, name, count(*) AS calls, sum(duration_ns) / 1e6 AS ms
FROM launches WHERE kind = 'synchronize' GROUP BY 1, 2 ORDER BY ms DESC;
