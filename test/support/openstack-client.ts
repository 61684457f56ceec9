/**
 * Plays somebody else who uses an OpenStack project. Gives `call(type, 'METHOD /path', body)`, where the path follows
 * the catalog's address for that type of service, with the token's `userId` and `projectId` as its properties.
 */
export async function logIn({ authURL, username, password, tenantName }) {
  const domain = { id: 'default' };
  const identity = { methods: ['password'], password: { user: { name: username, domain, password } } };
  const granted = await fetch(`${authURL.replace(/\/$/, '')}/auth/tokens`, {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify({ auth: { identity, scope: { project: { name: tenantName, domain } } } }),
  });
  const { token } = await granted.json();

  async function call(type, line, body) {
    const [method, path] = line.split(' ');
    const { endpoints } = token.catalog.find((service) => service.type === type);
    const { url } = endpoints.find((endpoint) => endpoint.interface === 'public' && endpoint.region === 'RegionOne');
    const isData = Buffer.isBuffer(body);
    const answer = await fetch(url.replace(/\/$/, '') + path, {
      method,
      headers: {
        'x-auth-token': granted.headers.get('x-subject-token'),
        'content-type': isData ? 'application/octet-stream' : 'application/json',
      },
      body: isData ? body : JSON.stringify(body),
    });
    const text = await answer.text();
    if (!answer.ok) throw new Error(`${type} ${line}: ${answer.status} ${text}`);
    return text && JSON.parse(text);
  }
  return Object.assign(call, { userId: token.user.id, projectId: token.project.id });
}
