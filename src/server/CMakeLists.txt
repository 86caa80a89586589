moraine_sanitize_unoptimised()
moraine_layer(server
  SOURCES
    active_request.cpp guard.cpp metrics.cpp model_host.cpp monitor.cpp page.cpp routes.cpp server.cpp
    downloads.cpp library_routes.cpp model_pool.cpp residency.cpp shared_loader.cpp single_model.cpp switching_pool.cpp
    failures.cpp event_queue.cpp ollama_models.cpp relay.cpp utilities.cpp
    http/acceptor.cpp http/connection.cpp http/message.cpp http/request_memory.cpp
  USES moraine_chat moraine_dialects moraine_platform
  PRIVATE moraine_http moraine_digest)

include(page.cmake)
moraine_compile_as_one(moraine_server APART page.cpp server.cpp)
