// Brings a page up to date without disturbing the element that has the focus, or a form that is being filled in.

const identityOf = (element) =>
  [element.tagName, element.id, element.dataset.key, element.rel || element.getAttribute('href')].join();

/** The element among `candidates` that stands for this one: the same in identity, and in rank among its like. */
function twinOf(element, candidates) {
  const isAlike = (each) => identityOf(each) === identityOf(element);
  const rank = [...element.parentElement.children].filter(isAlike).indexOf(element);
  return [...candidates].filter(isAlike)[rank];
}

/** Keeps the elements that lead to the focus, and replaces everything around them. */
function patchAroundFocus(old, fresh) {
  if (old.matches('form')) return;
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
  const kept = [...old.children].find((child) => child.contains(document.activeElement));
  const twin = kept && twinOf(kept, fresh.children);
  const nodes = [...fresh.childNodes];
  if (!twin) return old.replaceChildren(...nodes);
  for (const node of [...old.childNodes]) if (node !== kept) node.remove();
  kept.before(...nodes.slice(0, nodes.indexOf(twin)));
  kept.after(...nodes.slice(nodes.indexOf(twin) + 1));
  patchAroundFocus(kept, twin);
}

export function patch(old, fresh) {
  const focused = document.activeElement;
  for (const form of old.querySelectorAll('form[id]')) {
    const isEdited = [...form.elements].some((field) => field.matches('[data-edited]'));
    if (isEdited && !form.contains(focused)) fresh.querySelector(`#${form.id}`)?.replaceWith(form);
  }
  patchAroundFocus(old, fresh);
  // A link that has moved to another list is a new element.
  if (!focused.isConnected && focused.href) {
    [...old.querySelectorAll('a')].find(({ href }) => href === focused.href)?.focus({ preventScroll: true });
  }
}

document.addEventListener('input', ({ target }) => target.toggleAttribute('data-edited', true));
