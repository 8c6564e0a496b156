"""The files of a small Laravel application."""


def queue_config(retry_after="90", default="'redis'"):
    return f"""<?php
return [
    'default' => {default},
    'connections' => [
        'sync' => ['driver' => 'sync'],
        'database' => ['driver' => 'database', 'table' => 'jobs', 'retry_after' => 90],
        'redis' => ['driver' => 'redis', 'queue' => 'default', 'retry_after' => {retry_after}],
        'slow' => ['driver' => 'redis', 'queue' => 'slow', 'retry_after' => 2000],
        'sqs' => ['driver' => 'sqs', 'retry_after' => 9000],
        'either' => ['driver' => 'failover', 'connections' => ['slow', 'database']],
    ],
];
"""


def job(body="public $timeout = 900;", head="class Export implements ShouldQueue"):
    return f"""<?php
namespace App\\Jobs;
use Illuminate\\Contracts\\Queue\\ShouldQueue;
{head}
{{
    {body}
}}
"""


def app(body="public $timeout = 900;", **config):
    return {"config/queue.php": queue_config(**config), "app/Jobs/Export.php": job(body)}


def horizon(defaults, production="[]"):
    return {
        "config/horizon.php": f"""<?php
return [
    'defaults' => ['main' => ['connection' => 'redis', 'queue' => ['default'], {defaults}]],
    'environments' => ['production' => ['main' => {production}]],
];
"""
    }
