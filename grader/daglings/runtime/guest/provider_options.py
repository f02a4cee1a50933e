"""The options that providers add to `airflow.cfg`. Airflow describes them only where the provider is installed."""

OPEN_SECTIONS = (
    "celery_broker_transport_options",
    "celery_result_backend_transport_options",
    "elasticsearch_configs",
    "opensearch_configs",
)
"""The provider hands the whole section to its client library, so any name counts."""

_NAMES = {
    "aws": "cloudwatch_task_handler_json_serializer s3_task_handler_acl_policy session_factory",
    "aws_auth_manager": "allow_idp_initiated_login avp_policy_store_id conn_id region_name saml_metadata_url",
    "aws_batch_executor": """
        check_health_on_startup conn_id job_definition job_name job_queue max_submit_job_attempts region_name
        submit_job_kwargs
    """,
    "aws_ecs_executor": """
        assign_public_ip capacity_provider_strategy check_health_on_startup cluster conn_id container_name launch_type
        max_run_task_attempts platform_version region_name run_task_concurrency run_task_kwargs security_groups
        subnets task_definition
    """,
    "aws_eks_executor": "check_health_on_startup cluster_name conn_id region_name",
    "aws_lambda_executor": """
        check_health_on_startup conn_id dead_letter_queue_url end_wait_timeout function_name max_invoke_attempts
        qualifier queue_url region_name
    """,
    "azure_remote_logging": "remote_wasb_log_container",
    "celery": """
        broker_url celery_app_name celery_config_options extra_celery_config flower_basic_auth flower_host flower_port
        flower_url_prefix json_logs mp_forkserver_preload mp_start_method operation_timeout pool result_backend
        result_backend_sqlalchemy_engine_options ssl_active ssl_cacert ssl_cert ssl_check_hostname ssl_key
        ssl_mutual_tls sync_parallelism task_acks_late task_logs_to_stdout task_publish_max_retries task_track_started
        worker_autoscale worker_concurrency worker_enable_remote_control worker_prefetch_multiplier worker_umask
    """,
    "celery_kubernetes_executor": "kubernetes_queue",
    "edge": """
        api_enabled api_url automatic_maintenance_exit automatic_maintenance_on drain_kill_grace_sec drain_timeout_sec
        extended_system_info_function heartbeat_interval job_fail_purge job_poll_interval job_success_purge
        jwt_algorithm jwt_audience jwt_issuer jwt_leeway jwt_verifier minimum_acceptable_core_version_for_workers
        minimum_acceptable_edge_version_for_workers push_log_chunk_size push_logs trusted_jwks_url worker_concurrency
        worker_umask
    """,
    "elasticsearch": """
        end_of_log_mark es_compat_with frontend host host_field index_patterns index_patterns_callable json_fields
        json_format log_id_template max_lines_per_page offset_field target_index write_stdout write_to_es
    """,
    "fab": """
        access_denied_message auth_backends auth_rate_limit auth_rate_limited auth_role_public cache_ttl config_file
        cookie_samesite cookie_secure custom_roles enable_proxy_fix expose_hostname navbar_color navbar_hover_color
        navbar_text_color navbar_text_hover_color proxy_fix_x_for proxy_fix_x_host proxy_fix_x_port proxy_fix_x_prefix
        proxy_fix_x_proto session_backend session_lifetime_minutes session_max_lifetime_minutes update_fab_perms
    """,
    "hive": "default_hive_mapred_queue mapred_job_name_template",
    "imap": "ssl_context",
    "keycloak_auth_manager": """
        cache_timeout_seconds cache_ttl_seconds client_id client_secret jwt_federated_client_ids realm
        requests_pool_size requests_retries server_url
    """,
    "kubernetes_executor": """
        api_client_retry_configuration async_client_factory async_pod_creation client_factory cluster_context
        config_file delete_option_kwargs delete_worker_pods delete_worker_pods_on_failure enable_tcp_keepalive
        in_cluster kube_client_request_args logs_task_metadata multi_namespace_mode
        multi_namespace_mode_namespace_list namespace pod_creation_max_concurrency
        pod_launch_failure_excluded_container_reasons pod_launch_failure_retries pod_template_file
        running_pod_log_lines ssl_ca_cert task_publish_max_retries tcp_keep_cnt tcp_keep_idle tcp_keep_intvl
        verify_ssl worker_container_repository worker_container_tag worker_pod_pending_fatal_container_state_reasons
        worker_pods_creation_batch_size
    """,
    "local_kubernetes_executor": "kubernetes_queue",
    "openlineage": """
        config_conn_id config_path custom_run_facets dag_state_change_process_pool_size debug_mode disable_source_code
        disabled disabled_for_operators emission_policy execute_in_thread execution_timeout extractors
        include_full_task_info namespace selective_enable spark_inject_parent_job_info spark_inject_transport_info
        transport
    """,
    "opensearch": """
        end_of_log_mark host host_field index_patterns index_patterns_callable json_fields json_format log_id_template
        offset_field password port target_index username write_stdout write_to_os
    """,
    "postgres": "azure_oauth_scope",
}
"""By section, as each provider's `get_provider_info()` names them."""

PROVIDER_OPTIONS = [f"{section}.{key}" for section, keys in _NAMES.items() for key in keys.split()]
