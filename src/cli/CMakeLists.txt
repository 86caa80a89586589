moraine_layer(cli SOURCES command.cpp execute.cpp progress_bar.cpp values.cpp words.cpp
  USES moraine_hub PRIVATE moraine_document CLI11::CLI11)
# Parsing a command line takes no time, and optimising CLI11 takes long.
set_source_files_properties(execute.cpp PROPERTIES COMPILE_OPTIONS -O0)

add_executable(moraine
  main.cpp
  advice.cpp
  answer_options.cpp
  bench.cpp
  bench_kernels.cpp
  bench_studies.cpp
  cards.cpp
  client_files.cpp
  client_jsonc.cpp
  client_warnings.cpp
  client_yaml.cpp
  clients.cpp
  config.cpp
  config_edit.cpp
  config_file.cpp
  config_layers.cpp
  connect.cpp
  editor_clients.cpp
  estimates.cpp
  list.cpp
  llama_flags.cpp
  machine_file.cpp
  model_argument.cpp
  models.cpp
  mpirun.cpp
  perplexity.cpp
  plan.cpp
  plan_report.cpp
  profile_report.cpp
  table.cpp
  terminal_chat.cpp
  run.cpp
  serve.cpp
  serve_options.cpp
  served_library.cpp
  server_records.cpp
  model_settings.cpp
  detach.cpp
  ps.cpp
  stop.cpp
  settings.cpp
  convert.cpp
  doctor.cpp
  doctor_trial.cpp
  inspect.cpp
  pull.cpp
  rm.cpp
  standin.cpp
  tokenize.cpp
  completions.cpp
  monitor.cpp
  monitor_text.cpp
  server_argument.cpp
)
target_compile_definitions(moraine PRIVATE MORAINE_VERSION="${PROJECT_VERSION}")
target_link_libraries(moraine PRIVATE
  moraine_bench
  moraine_chat
  moraine_check
  moraine_cli
  moraine_document
  moraine_http
  moraine_observation
  moraine_server
  moraine_terminal
  moraine_standin
  moraine_text
  nlohmann_json::nlohmann_json
  moraine_build
)

# The program prints the same scripts that are installed.
foreach(shell bash zsh fish)
  set(script ${PROJECT_SOURCE_DIR}/packaging/completions/moraine.${shell})
  file(READ ${script} ${shell})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${script})
endforeach()
configure_file(completion_scripts.h.in generated/completion_scripts.h @ONLY)
set_source_files_properties(completions.cpp PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}/generated)
moraine_compile_as_one(moraine)
