"""The public surface.

A release may add to these lists. It withdraws a name only as a break: the name is then listed in
`BREAKS`, and CHANGELOG.md gives its upgrade step.
"""

import inspect
import re
from typing import get_args

import pytest

import translator_server
from tests.support.stand_in import ROOT
from translator_server import TranslationServer, errors
from translator_server.cli import COMMANDS, parser
from translator_server.config.options import ItemOptions
from translator_server.config.schema import (
    Catalogue,
    Config,
    Limits,
    ModelConfig,
    NamedKey,
    Replicas,
)
from translator_server.messages import WarningCode
from translator_server.registry.items import ItemBody
from translator_server.web.wire_protocol import endpoint_of

DOCS = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
# Matches "-c" and "--url_root", but not the end of "t5-small".
FLAG = re.compile(r"(?<![\w-])--?[a-z][\w-]*")
# The keys of this table in pyproject.toml are the extras.
EXTRAS = (ROOT / "pyproject.toml").read_text().split("optional-dependencies]")[1].split("\n[")[0]
# Names and routes that a release had, and that are gone. They stay in the lists below.
BREAKS = {"onnx", "stream_translate", "openapi_document"}
ERRORS = [
    kind
    for kind in vars(errors).values()
    if inspect.isclass(kind) and issubclass(kind, errors.ServerModelError)
]


@pytest.mark.parametrize(
    ("offered", "pinned"),
    [
        (translator_server.__all__, "ServerModelError TranslationServer create_app start"),
        (COMMANDS, "serve check pull translate languages cache evaluate"),
        (
            re.findall(r"(?m)^(\w+) = ", EXTRAS),
            "torch pyonmttok argos cuda onnx ray otel evaluate pdf",
        ),
        (
            set(FLAG.findall(parser().format_help())) - {"-h", "--help"},
            "--formality --context --instruction "
            "-c --config -m --model_config -d --debug --ip --port --url_root --ray "
            "--source --target --format -o --output --languages --update --version --overwrite "
            "--check --lock --accept --only --skip --glossary --memory",
        ),
        (
            Config.model_fields,
            "models models_root limits api_keys admin_keys public_languages cors_origins "
            "legacy_status_codes languages catalogue protect data_dir allowed_hosts fonts_dir",
        ),
        (
            ModelConfig.model_fields.keys() - {"catalogue", "offer"},
            "id name model models ct2_model model_root source target engine device compute_type "
            "text load timeout on_timeout opt tokenizer preprocess postprocess custom_opt "
            "ct2_translator_args ct2_translate_batch_args features glossary cache_size replicas "
            "protect url languages api_key_env prompt concurrency context_tokens",
        ),
        (
            Limits.model_fields,
            "max_body_bytes max_file_bytes max_concurrent_requests request_timeout lock_timeout "
            "max_tmx_bytes memory_mb disk_mb requests_per_minute",
        ),
        (NamedKey.model_fields, "name key requests_per_minute characters_per_month"),
        (Catalogue.model_fields, "sources firefox_url argos_url"),
        (Replicas.model_fields, "min max cpus gpus"),
        (
            ItemBody.model_fields,
            "src id ref source target format glossary glossary_id opt translate_attributes "
            "memory_id formality context instructions",
        ),
        (
            ItemOptions.model_fields,
            "beam_size n_best min_length max_length max_length_ratio length_penalty alpha "
            "block_ngram_repeat replace_unk ban_unk_token random_sampling_topk "
            "random_sampling_topp random_sampling_temp",
        ),
        (
            get_args(WarningCode),
            "truncated repetition untranslated placeholder_moved number_changed unknown_token "
            "language_uncertain unknown_glossary unit_changed text_added option_ignored "
            "fallback_used",
        ),
    ],
)
def test_names_are_pinned_and_documented(offered, pinned):
    assert set(offered) == set(pinned.split()) - BREAKS
    assert [name for name in offered if f"`{name}" not in DOCS] == []


def test_each_break_has_its_upgrade_step():
    changelog = (ROOT / "CHANGELOG.md").read_text()
    assert [name for name in BREAKS if f"`{name}`" not in changelog] == []


def test_error_codes():
    assert {kind.code: kind.status for kind in ERRORS} == {
        "bad_request": 400,
        "bad_config": 400,
        "unsupported_language": 400,
        "unsupported_file": 400,
        "unauthorized": 401,
        "forbidden": 403,
        "not_found": 404,
        "method_not_allowed": 405,
        "conflict": 409,
        "too_large": 413,
        "overloaded": 429,
        "rate_limited": 429,
        "quota_exceeded": 429,
        "client_gone": 499,
        "internal_error": 500,
        "engine_failed": 500,
        "hook_failed": 500,
        "load_failed": 503,
        "unavailable": 503,
        "deadline_exceeded": 504,
    }
    assert all(f"`{kind.code}`" in DOCS for kind in ERRORS)


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (translator_server.start, "config_file url_root host port debug"),
        (translator_server.create_app, "config_file url_root"),
        (TranslationServer.start, "self config_file"),
        (TranslationServer.run, "self inputs"),
        (TranslationServer.list_models, "self"),
        (TranslationServer.clone_model, "self model_id opt timeout"),
        (TranslationServer.load_model, "self model_id"),
        (TranslationServer.unload_model, "self model_id"),
        (TranslationServer.delete_model, "self model_id"),
        (TranslationServer.reload_model, "self model_id"),
        (TranslationServer.reload, "self"),
        (TranslationServer.close, "self"),
    ],
)
def test_signatures(function, arguments):
    assert list(inspect.signature(function).parameters) == arguments.split()


def test_routes_and_who_may_call_them(fake_client):
    app = fake_client(url_root="/root").application
    offered = {
        " ".join(
            [
                endpoint_of(rule, app).access,
                ",".join(sorted(rule.methods - {"HEAD", "OPTIONS"})),
                rule.rule.replace("<path:model>", "<id>"),
            ]
        )
        for rule in app.url_map.iter_rules()
        if not rule.rule.startswith("/page/")
    }
    assert sorted(offered, key=lambda route: route.split()[::-1]) == [
        route for route in ROUTES if route.split()[-1] not in BREAKS
    ]


ROUTES = [
    "open GET /",
    "translate POST /deeplx",
    "translate POST /detect",
    "link GET /download_file/<name>",
    "open GET /frontend/settings",
    "probe GET /health",
    "translate POST /imme",
    "translate POST /kiss",
    "translate GET,POST /language/translate/v2",
    "translate GET,POST /language/translate/v2/detect",
    "languages GET,POST /language/translate/v2/languages",
    "languages GET,POST /languages",
    "admin POST /root/clone_model/<id>",
    "probe GET /root/health",
    "admin GET,POST /root/load_model/<id>",
    "translate POST /root/memories",
    "translate POST /root/memories/<memory_id>/segments",
    "read GET /root/metrics",
    "read GET /root/models",
    "admin DELETE /root/models/<id>",
    "open GET /root/openapi.json",
    "probe GET /root/ready",
    "admin POST /root/reload",
    "admin POST /root/reload_model/<id>",
    "admin DELETE,POST /root/share/<shared_id>",
    "admin GET,POST /root/to_cpu/<id>",
    "admin GET,POST /root/to_gpu/<id>",
    "translate POST /root/translate",
    "translate POST /root/translate/stream",
    "translate POST /root/translate_file",
    "admin GET,POST /root/unload_model/<id>",
    "read GET /root/usage",
    "open GET /spec",
    "translate POST /translate",
    "translate POST /translate_file",
    "translate POST /v1/chat/completions",
    "read GET /v1/models",
    "read GET /v1/models/<id>",
    "translate POST /v2/document",
    "read DELETE /v2/document/<document_id>",
    "read GET,POST /v2/document/<document_id>",
    "read GET,POST /v2/document/<document_id>/result",
    "read GET /v2/glossaries",
    "translate POST /v2/glossaries",
    "translate DELETE /v2/glossaries/<glossary_id>",
    "read GET /v2/glossaries/<glossary_id>",
    "read GET /v2/glossaries/<glossary_id>/entries",
    "read GET /v2/glossary-language-pairs",
    "languages GET,POST /v2/languages",
    "translate GET,POST /v2/translate",
    "read GET,POST /v2/usage",
    "read GET /v3/glossaries",
    "translate POST /v3/glossaries",
    "translate DELETE /v3/glossaries/<glossary_id>",
    "read GET /v3/glossaries/<glossary_id>",
    "translate PATCH /v3/glossaries/<glossary_id>",
    "translate DELETE /v3/glossaries/<glossary_id>/dictionaries",
    "translate PUT /v3/glossaries/<glossary_id>/dictionaries",
    "read GET /v3/glossaries/<glossary_id>/entries",
    "languages GET /v3/languages",
    "languages GET /v3/languages/resources",
    "read GET /v3/translation_memories",
    "translate DELETE /v3/translation_memories/<memory_id>",
    "read GET /v3/translation_memories/<memory_id>",
    "translate POST /v3/translation_memories/<memory_id>/export",
    "read GET /v3/translation_memories/<memory_id>/segments",
    "link GET /v3/translation_memories/download/<token>",
    "translate POST /v3/translation_memories/import",
    "read GET /v3/translation_memories/jobs/<job_id>",
    "link PUT /v3/translation_memories/upload/<token>",
]


def test_operation_ids(fake_client):
    """Clients that are generated from the OpenAPI document name their methods after these."""
    paths = fake_client().get("/translator/openapi.json").json["paths"]
    offered = [
        operation["operationId"].removesuffix(f"_{method}")
        for methods in paths.values()
        for method, operation in methods.items()
    ]
    assert set(offered) == set(OPERATION_IDS.split()) - BREAKS


OPERATION_IDS = """
    stream_translate openapi_document
    opennmt_create_memory opennmt_correct_memory opennmt_share
    deepl_list_memories deepl_get_memory deepl_delete_memory deepl_list_memory_segments
    deepl_import_memory deepl_upload_memory deepl_export_memory deepl_download_memory
    deepl_get_memory_job
    opennmt_translate opennmt_translate_stream opennmt_models opennmt_health opennmt_ready
    opennmt_prometheus opennmt_document opennmt_clone_model opennmt_load_model opennmt_unload_model
    opennmt_to_cpu opennmt_to_gpu opennmt_delete_model opennmt_reload_model opennmt_reload
    google_translate google_detect google_languages plugins_deeplx plugins_immersive plugins_kiss
    deepl_language_resources deepl_cancel_document
    libretranslate_translate libretranslate_detect libretranslate_languages deepl_translate
    deepl_languages deepl_languages_by_resource deepl_usage deepl_glossary_pairs openai_models
    openai_one_model openai_complete
    opennmt_translate_file libretranslate_translate_file libretranslate_download_file
    libretranslate_frontend_settings libretranslate_health libretranslate_spec deepl_upload_document
    deepl_document_status deepl_document_result
    opennmt_usage deepl_create_glossary deepl_list_glossaries deepl_get_glossary
    deepl_get_glossary_entries deepl_delete_glossary deepl_create_multilingual_glossary
    deepl_list_multilingual_glossaries deepl_get_multilingual_glossary
    deepl_update_multilingual_glossary deepl_delete_multilingual_glossary
    deepl_get_dictionary_entries deepl_replace_dictionary deepl_delete_dictionary
"""
