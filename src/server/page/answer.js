import { streamChat, Unauthorized } from "./api.js";
import { promptOf } from "./attachments.js";
import { causeOf, percent } from "./format.js";
import { imageParts } from "./images.js";
import { fieldsOf } from "./sampling.js";
import { askForKey, preferences } from "./settings.js";

/** @import { Conversation, Message } from "./conversation.js" */

/**
 * @param {Message[]} history
 * @param {string | undefined} model
 */
async function requestFor(history, model) {
  const { system, thinks, sampling } = preferences;
  const images = await imageParts(history.map((message) => message.images ?? []));
  const messages = history.map((message, i) => {
    const text = promptOf(message);
    const content = images[i].length > 0 ? [...images[i], { type: "text", text }] : text;
    return { role: message.role, content, reasoning_content: message.reasoning || undefined };
  });
  return {
    ...fieldsOf(sampling),
    ...(thinks ? {} : { reasoning_effort: "none", thinking_budget_tokens: undefined }),
    model,
    messages: system.trim() ? [{ role: "system", content: system }, ...messages] : messages,
  };
}

/** A message that the model is writing. */
export class Answer {
  /** How much of the prompt has been prefilled, as "40%". Empty while the request waits. */
  promptShare = "";
  #controller = new AbortController();
  #request;

  /**
   * @param {Conversation} conversation
   * @param {string} question The id of the message to answer.
   * @param {string | undefined} model
   */
  constructor(conversation, question, model) {
    this.#request = requestFor(conversation.path(question), model);
    this.message = conversation.add("assistant", question, { model });
  }

  /** Never throws: a failure becomes the message's end. @param {() => void} onChange */
  async receive(onChange) {
    const message = this.message;
    let end = "stop";
    try {
      const chunks = streamChat(await this.#request, this.#controller.signal);
      for await (const { choices, prompt_progress, timings } of chunks) {
        const { delta, finish_reason } = choices?.[0] ?? {};
        message.reasoning += delta?.reasoning_content ?? "";
        message.content += delta?.content ?? "";
        if (finish_reason === "length") end = finish_reason;
        if (prompt_progress) {
          this.promptShare = percent(prompt_progress.processed, prompt_progress.total);
          message.context = prompt_progress.total;
        }
        // Until the server's count comes, a chunk is taken for a token.
        if (message.context && (delta?.content || delta?.reasoning_content)) message.context++;
        if (timings) {
          [message.tokens, message.speed] = [timings.predicted_n, timings.predicted_per_second];
          message.context = timings.cache_n + timings.prompt_n + timings.predicted_n;
        }
        onChange();
      }
    } catch (error) {
      if (this.#controller.signal.aborted) return;
      [end, message.error] = ["error", causeOf(error)];
      if (error instanceof Unauthorized) askForKey();
    }
    message.end = end;
  }

  /** The server cancels a request whose connection closes. */
  stop() {
    this.message.end ||= "stopped";
    this.#controller.abort();
  }
}
