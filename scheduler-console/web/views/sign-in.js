import { h } from "../dom.js";

export function signIn(wasWrong, useToken) {
  function onsubmit(event) {
    event.preventDefault();
    const input = event.target.elements.token;
    input.select();
    useToken(input.value.trim());
  }
  const input = { id: "token", type: "password", required: true, autocomplete: "current-password" };
  return h(
    "form.card.sign-in",
    { onsubmit },
    h("h1", "Sign in"),
    h("p.muted", "Enter this console's token. It is kept until you close the tab."),
    h("label.field", h("span", "Token"), h("input", { ...input, "aria-invalid": wasWrong })),
    h(
      "div",
      { role: "alert" },
      wasWrong && h("p.error", "That token is wrong. Check it, and try again."),
    ),
    h("button.solid", "Sign in"),
  );
}
